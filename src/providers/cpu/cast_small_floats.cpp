#include "providers/cpu/cast_small_floats.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace ferrule::detail::cpu {
namespace {

constexpr int kFloatFractionBits = 23;
constexpr int kFloatBias = 127;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// A type with a sign and subnormals. The last four members are codes.
struct Format {
  DataType type;
  int fraction_bits;
  int bias;
  int sign;
  int largest;
  /// In the FNUZ types it is the sign alone, and they have no negative zero. It is 0 if there is none.
  int nan;
  /// What a value beyond the range gives if it does not saturate.
  int overflow;

  bool is_fnuz() const { return nan == sign; }
};

constexpr auto kFormats = std::to_array<Format>({
    {DataType::Float8E4M3FN, 3, 7, 0x80, 0x7E, 0x7F, 0x7F},
    {DataType::Float8E4M3FNUZ, 3, 8, 0x80, 0x7F, 0x80, 0x80},
    {DataType::Float8E5M2, 2, 15, 0x80, 0x7B, 0x7E, 0x7C},
    {DataType::Float8E5M2FNUZ, 2, 16, 0x80, 0x7F, 0x80, 0x80},
    {DataType::Float6E2M3, 3, 1, 0x20, 0x1F, 0, 0x1F},
    {DataType::Float6E3M2, 2, 3, 0x20, 0x1F, 0, 0x1F},
    {DataType::Float4E2M1, 1, 1, 0x08, 0x07, 0, 0x07},
});

std::size_t format_index(DataType type) {
  return static_cast<std::size_t>(std::ranges::find(kFormats, type, &Format::type) - kFormats.begin());
}

float value_of(const Format& format, int code) {
  if (format.is_fnuz() && code == format.nan) return kNan;
  const int magnitude = code & (format.sign - 1);
  // Subnormals have the spacing of the lowest normal exponent, and no implicit one.
  const int exponent = std::max(magnitude >> format.fraction_bits, 1);
  const int units = magnitude - ((exponent - 1) << format.fraction_bits);
  float value = std::ldexp(static_cast<float>(units), exponent - format.bias - format.fraction_bits);
  if (magnitude > format.largest)
    value = magnitude == format.overflow && magnitude != format.nan ? kInfinity : kNan;
  return (code & format.sign) != 0 ? -value : value;
}

/// One for each format, and then one for float8_e8m0fnu.
using ValueTables = std::array<std::array<float, 256>, kFormats.size() + 1>;

ValueTables value_tables() {
  ValueTables tables{};
  for (int code = 0; code < 256; ++code) {
    for (std::size_t i = 0; i < kFormats.size(); ++i) tables[i][code] = value_of(kFormats[i], code);
    tables.back()[code] = code == 0xFF ? kNan : std::ldexp(1.0F, code - kFloatBias);
  }
  return tables;
}

void encode(const Format format, const Float8Rounding& rounding, const float* values, std::uint8_t* codes,
            std::int64_t count) {
  const int dropped = kFloatFractionBits - format.fraction_bits;
  const int offset = (1 << (dropped - 1)) - 1 - ((kFloatBias - format.bias) << kFloatFractionBits);
  const float smallest_normal = std::ldexp(1.0F, 1 - format.bias);
  // Floats just above this lie as far apart as the subnormals do, so an addition does their rounding.
  const float anchor = std::ldexp(smallest_normal, dropped);
  const int too_large = rounding.saturate ? format.largest : format.overflow;
  const int infinite = format.is_fnuz() && rounding.fnuz_infinity_is_nan ? format.nan : too_large;
  const int sign_of_zero = format.is_fnuz() ? 0 : format.sign;
  for (std::int64_t i = 0; i < count; ++i) {
    const float size = std::fabs(values[i]);
    const auto bits = std::bit_cast<std::int32_t>(size);
    const int normal = (bits + offset + (bits >> dropped & 1)) >> dropped;
    const int subnormal = std::bit_cast<std::int32_t>(size + anchor) & 0xFF;
    int code = size < smallest_normal ? subnormal : normal;
    code = code > format.largest ? too_large : code;
    code = size == kInfinity ? infinite : code;
    code = std::isnan(size) ? format.nan : code;
    const int sign =
        (std::bit_cast<std::int32_t>(values[i]) >> 31) & (code == 0 ? sign_of_zero : format.sign);
    codes[i] = static_cast<std::uint8_t>(code | sign);
  }
}

std::uint8_t encode_power(const Float8Rounding& rounding, float value) {
  constexpr std::uint8_t kNanCode = 0xFF;
  constexpr std::uint32_t kOne = 1U << kFloatFractionBits;
  const float size = std::fabs(value);
  if (std::isnan(size)) return kNanCode;
  if (size < 0x1p-127F) return rounding.saturate ? 0 : kNanCode;
  if (size > 0x1p127F) return rounding.saturate ? kNanCode - 1 : kNanCode;
  auto bits = std::bit_cast<std::uint32_t>(size);
  // The lowest power is subnormal in float32, where its leading one is part of the fraction.
  if (bits < kOne) bits = 2 * bits - kOne;
  if (rounding.powers == PowerRounding::Up) bits += kOne - 1;
  if (rounding.powers == PowerRounding::Nearest) bits += kOne / 2;
  return static_cast<std::uint8_t>(bits >> kFloatFractionBits);
}

}  // namespace

void decode_small_floats(DataType type, const std::uint8_t* codes, float* values, std::int64_t count) {
  static const ValueTables tables = value_tables();
  const auto& table = type == DataType::Float8E8M0 ? tables.back() : tables[format_index(type)];
  for (std::int64_t i = 0; i < count; ++i) values[i] = table[codes[i]];
}

void encode_small_floats(DataType type, const Float8Rounding& rounding, const float* values,
                         std::uint8_t* codes, std::int64_t count) {
  if (type != DataType::Float8E8M0)
    return encode(kFormats[format_index(type)], rounding, values, codes, count);
  for (std::int64_t i = 0; i < count; ++i) codes[i] = encode_power(rounding, values[i]);
}

}  // namespace ferrule::detail::cpu
