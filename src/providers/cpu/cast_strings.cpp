#include "providers/cpu/cast_strings.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "providers/cpu/cast_numbers.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The types that text is made from and read into.
constexpr auto kTextTypes = kFloats + TypeList<std::int64_t, std::uint64_t>{};

template <typename T>
std::string print(T value) {
  if constexpr (std::floating_point<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  }
  return fmt::format("{}", value);
}

/// Without what `from_chars` does not take: white space and a plus sign.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

/// Reads all of `text`.
template <typename T>
std::errc read(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

/// Whether a number that is out of range is too large, rather than too small.
bool is_huge(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_of("eE"));
  const double places = static_cast<double>(std::min(digits.find('.'), digits.size())) -
                        static_cast<double>(digits.find_first_of("123456789"));
  if (digits.size() == text.size()) return places > 0;
  const std::string_view power = trimmed(text.substr(digits.size() + 1));
  double exponent = 0;
  return read(power, exponent) == std::errc() ? places + exponent > 0 : !power.starts_with('-');
}

template <std::floating_point T>
T parse(std::string_view given) {
  const std::string_view text = trimmed(given);
  T value = 0;
  const std::errc error = read(text, value);
  if (error == std::errc()) return value;
  if (error != std::errc::result_out_of_range)
    fail(ErrorCode::InvalidArgument, "the string {} is not a number", quote(given));
  value = is_huge(text) ? std::numeric_limits<T>::infinity() : 0;
  return text.starts_with('-') ? -value : value;
}

template <std::integral T>
T parse(std::string_view given) {
  T value = 0;
  if (read(trimmed(given), value) == std::errc()) return value;
  return scalar::saturate<T>(parse<double>(given));
}

DataType text_integer_type(DataType type) { return type == DataType::UInt64 ? type : DataType::Int64; }

}  // namespace

void print_numbers(const Threads& threads, const Tensor& numbers, Tensor& strings) {
  const DataType from = numbers.dtype();
  const DataType floats = from == DataType::Float64 ? from : DataType::Float32;
  const DataType wide = is_floating_point(from) ? floats : text_integer_type(from);
  const NumberCast widen(from, wide);
  dispatch(kTextTypes, wide, [&]<typename T>(T) {
    for_each_chunk(threads, numbers.element_count(), [&](std::int64_t first, std::int64_t length) {
      Chunk<T> values;
      widen(element_address(numbers, first), values.data(), length);
      std::transform(values.data(), values.data() + length, strings.data<std::string>() + first, print<T>);
    });
  });
}

void parse_numbers(const Threads& threads, const Tensor& strings, const Float8Rounding& rounding,
                   Tensor& numbers) {
  const DataType to = numbers.dtype();
  const DataType floats = to == DataType::Float32 ? to : DataType::Float64;
  const DataType wide = is_integer(to) ? text_integer_type(to) : floats;
  const NumberCast narrow(wide, to, rounding);
  dispatch(kTextTypes, wide, [&]<typename T>(T) {
    for_each_chunk(threads, numbers.element_count(), [&](std::int64_t first, std::int64_t length) {
      const std::string* text = strings.data<std::string>() + first;
      Chunk<T> values;
      for (std::int64_t i = 0; i < length; ++i) values[i] = parse<T>(text[i]);
      narrow(values.data(), element_address(numbers, first), length);
    });
  });
}

}  // namespace ferrule::detail::cpu
