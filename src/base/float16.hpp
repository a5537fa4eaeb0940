// The two 16-bit floating-point types. They only store: arithmetic happens in float32. The conversions have
// no branches that a compiler cannot turn into selects, so loops over them vectorize.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace ferrule::detail {

/// IEEE 754 binary16: a sign, 5 bits of exponent and 10 of fraction.
struct Float16 {
  std::uint16_t bits;

  static constexpr float kLargest = 65504;

  /// Rounds to nearest, ties to even. What is too large becomes infinite.
  static Float16 from(float value) {
    const auto all = std::bit_cast<std::int32_t>(value);
    const std::int32_t magnitude = all & 0x7FFFFFFF;
    const std::int32_t normal = (magnitude - kBiasDifference + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    // Floats just above 0.5 lie 2^-24 apart, as subnormals do here, so the addition does the rounding.
    const std::int32_t subnormal =
        std::bit_cast<std::int32_t>(std::fabs(value) + 0.5F) - std::bit_cast<std::int32_t>(0.5F);
    const std::int32_t number = std::fabs(value) < 0x1p-14F ? subnormal : std::min(normal, 0x7C00);
    return {static_cast<std::uint16_t>((all >> 16 & 0x8000) | (std::isnan(value) ? 0x7E00 : number))};
  }

  float to_float() const {
    const std::int32_t magnitude = bits & 0x7FFF;
    const std::int32_t normal = (magnitude << 13) + (magnitude < 0x7C00 ? 1 : 2) * kBiasDifference;
    const auto subnormal = std::bit_cast<std::int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
  }

 private:
  /// Between the exponent biases, at the place of float32's exponent. Twice this takes 31 to 255.
  static constexpr std::int32_t kBiasDifference = (127 - 15) << 23;
};

/// The upper half of a float32.
struct BFloat16 {
  std::uint16_t bits;

  static constexpr float kLargest = 0x1.FEp127F;

  /// Rounds to nearest, ties to even. What is too large becomes infinite.
  static BFloat16 from(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = all + 0x7FFF + (all >> 16 & 1);
    // Rounding could carry a NaN's fraction away, and so could cutting it short.
    return {static_cast<std::uint16_t>((std::isnan(value) ? all | 0x400000 : rounded) >> 16)};
  }

  float to_float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

template <typename T>
concept HalfFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// Narrows towards zero and sets the last bit if that lost anything. Rounding the result to a 16-bit type
/// gives what rounding `value` would; going through the nearest float could make a tie where there was none.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t overshoot = std::fabs(nearest) > std::fabs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - overshoot) | 1);
}

}  // namespace ferrule::detail
