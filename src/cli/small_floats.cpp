#include "small_floats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ferrule::cli {
namespace {

enum class Specials {
  Ieee,      // The top exponent holds the infinities and NaNs.
  TopIsNan,  // Only the top magnitude is NaN.
  MinusZeroIsNan,
  None,
};

struct Format {
  DataType type;
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  std::uint32_t sign_bit() const { return 1U << (exponent_bits + fraction_bits); }
  // E8M0 is powers of two alone: it has no sign, no zero and no subnormals.
  bool is_scale() const { return fraction_bits == 0; }

  std::uint32_t largest_finite() const {
    if (specials == Specials::Ieee) return sign_bit() - (1U << fraction_bits) - 1;
    return sign_bit() - (specials == Specials::TopIsNan ? 2 : 1);
  }

  // The value that a code without its sign would have if there were no specials.
  double magnitude(std::uint32_t code) const {
    const int exponent = static_cast<int>(code >> fraction_bits);
    const std::uint32_t fraction = code & ((1U << fraction_bits) - 1);
    if (exponent == 0 && !is_scale()) return std::ldexp(fraction, 1 - bias - fraction_bits);
    return std::ldexp(fraction | 1U << fraction_bits, exponent - bias - fraction_bits);
  }

  // Magnitudes grow with their codes, so bisection finds the two neighbours of a value.
  std::uint32_t nearest(double value) const {
    std::uint32_t below = 0;
    for (std::uint32_t bit = sign_bit() / 2; bit != 0; bit /= 2) {
      if (magnitude(below | bit) <= value) below |= bit;
    }
    const double middle = (magnitude(below) + magnitude(below + 1)) / 2;
    return value > middle || (value == middle && below % 2 == 1) ? below + 1 : below;
  }
};

constexpr Format kFormats[] = {
    {DataType::Float16, 5, 10, 15, Specials::Ieee},
    {DataType::BFloat16, 8, 7, 127, Specials::Ieee},
    {DataType::Float8E5M2, 5, 2, 15, Specials::Ieee},
    {DataType::Float8E4M3FN, 4, 3, 7, Specials::TopIsNan},
    {DataType::Float8E8M0, 8, 0, 127, Specials::TopIsNan},
    {DataType::Float8E4M3FNUZ, 4, 3, 8, Specials::MinusZeroIsNan},
    {DataType::Float8E5M2FNUZ, 5, 2, 16, Specials::MinusZeroIsNan},
    {DataType::Float6E2M3, 2, 3, 1, Specials::None},
    {DataType::Float6E3M2, 3, 2, 3, Specials::None},
    {DataType::Float4E2M1, 2, 1, 1, Specials::None},
};

const Format& format_of(DataType type) { return *std::ranges::find(kFormats, type, &Format::type); }

}  // namespace

double decode_small_float(DataType type, std::uint32_t code) {
  using Limits = std::numeric_limits<double>;
  const Format& format = format_of(type);
  if (format.specials == Specials::MinusZeroIsNan && code == format.sign_bit()) return Limits::quiet_NaN();
  const double sign = (code & format.sign_bit()) != 0 ? -1 : 1;
  code &= format.sign_bit() - 1;
  if (code <= format.largest_finite()) return sign * format.magnitude(code);
  const bool is_infinite = format.specials == Specials::Ieee && code == format.largest_finite() + 1;
  return is_infinite ? sign * Limits::infinity() : Limits::quiet_NaN();
}

std::optional<std::uint32_t> encode_small_float(DataType type, double value) {
  const Format& format = format_of(type);
  if (std::isnan(value)) {
    if (format.specials == Specials::None) return std::nullopt;
    return format.specials == Specials::MinusZeroIsNan ? format.sign_bit() : format.sign_bit() - 1;
  }
  if (format.is_scale() && value <= 0) return std::nullopt;
  const std::uint32_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isinf(value) && format.specials == Specials::Ieee) return sign | (format.largest_finite() + 1);
  const std::uint32_t code = format.nearest(std::abs(value));
  if (code > format.largest_finite()) return std::nullopt;
  return code == 0 && format.specials == Specials::MinusZeroIsNan ? 0 : sign | code;
}

}  // namespace ferrule::cli
