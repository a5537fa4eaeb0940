#include "providers/cpu/cast.hpp"

#include <algorithm>
#include <concepts>
#include <cstring>

#include "providers/cpu/kernels.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kConvertible = kNumbers + kHalfFloats + kBool;

/// `round_to_odd` for integers, so that what a double cannot hold still decides a tie.
template <std::integral T>
double to_odd_double(T value) {
  if constexpr (sizeof(T) == 8) {
    // A double holds 53 of the 64 bits. In two's complement this works below zero as well.
    constexpr T kLowBits = (1 << 11) - 1;
    const bool is_exact = std::fabs(static_cast<double>(value)) < 0x1p53;
    if (!is_exact && (value & kLowBits) != 0) value = (value & ~kLowBits) | (kLowBits + 1);
  }
  return static_cast<double>(value);
}

template <typename To, typename From>
To convert_one(From x) {
  if constexpr (HalfFloat<From>) {
    return convert_one<To>(x.to_float());
  } else if constexpr (std::same_as<To, bool>) {
    return x != 0;
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    return scalar::saturate<To>(x);
  } else if constexpr (!HalfFloat<To>) {
    return static_cast<To>(x);
  } else if constexpr (std::same_as<From, double>) {
    return To::from(round_to_odd(x));
  } else if constexpr (std::integral<From> && sizeof(From) >= sizeof(float)) {
    return convert_one<To>(to_odd_double(x));
  } else {
    return To::from(static_cast<float>(x));
  }
}

template <typename From, typename To>
void convert_all(const void* x, void* y, std::int64_t count) {
  const auto* from = static_cast<const From*>(x);
  auto* to = static_cast<To*>(y);
  for (std::int64_t i = 0; i < count; ++i) to[i] = convert_one<To>(from[i]);
}

template <std::size_t kWidth>
void copy_all(const void* x, void* y, std::int64_t count) {
  if (x != y) std::memcpy(y, x, static_cast<std::size_t>(count) * kWidth);
}

/// Pairs of types that do the same to the bits share a loop.
template <typename From, typename To>
constexpr Converter typed_converter() {
  if constexpr (std::same_as<From, To>) {
    return copy_all<sizeof(To)>;
  } else if constexpr (std::same_as<From, bool>) {
    return typed_converter<std::uint8_t, To>();
  } else if constexpr (std::integral<From> && std::signed_integral<To>) {
    return typed_converter<From, std::make_unsigned_t<To>>();
  } else if constexpr (std::signed_integral<From> && std::integral<To> && sizeof(To) <= sizeof(From)) {
    return typed_converter<std::make_unsigned_t<From>, To>();
  } else {
    return convert_all<From, To>;
  }
}

void run_cast(const KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& y = context.output();
  convert(context.threads(), x.dtype(), x.bytes(), y.dtype(), y.bytes(), y.element_count());
}

std::optional<std::string> check_cast(const Node& node) {
  const DataType from = node.input(0)->type.dtype;
  const DataType to = node.output()->type.dtype;
  if (is_convertible(from) && is_convertible(to)) return std::nullopt;
  return fmt::format("{} is not implemented from {} to {}", node.op_type, from, to);
}

}  // namespace

bool is_convertible(DataType type) {
  static const std::vector<DataType> types = data_types(kConvertible);
  return std::ranges::find(types, type) != types.end();
}

Converter converter(DataType from, DataType to) {
  return dispatch(kConvertible, from, [&]<typename From>(From) {
    return dispatch(kConvertible, to, []<typename To>(To) { return typed_converter<From, To>(); });
  });
}

void convert(const Threads& threads, DataType from, const void* x, DataType to, void* y, std::int64_t count) {
  if (count == 0) return;
  const Converter function = converter(from, to);
  threads.for_ranges(count, 2, [&](std::int64_t begin, std::int64_t end) {
    function(static_cast<const std::byte*>(x) + begin * byte_width(from),
             static_cast<std::byte*>(y) + begin * byte_width(to), end - begin);
  });
}

void add_cast_kernels(KernelRegistry& registry) {
  registry.add("Cast", 6, plain_kernel(run_cast), check_cast);
  registry.add("CastLike", 15, plain_kernel(run_cast), check_cast);
}

}  // namespace ferrule::detail::cpu
