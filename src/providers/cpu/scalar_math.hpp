// Arithmetic on single elements that is defined for all values: integers wrap, and nothing raises a signal.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

namespace ferrule::detail::cpu::scalar {

/// The value in a type whose overflow is defined. Narrow unsigned types would be promoted to `int`.
template <typename T>
constexpr auto wrapping(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<std::common_type_t<std::make_unsigned_t<T>, unsigned>>(value);
  } else {
    return value;
  }
}

template <typename T>
constexpr bool is_nan(T x) {
  if constexpr (std::floating_point<T>) return std::isnan(x);
  return false;
}

inline constexpr auto add = []<typename T>(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); };
inline constexpr auto subtract = []<typename T>(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
};
inline constexpr auto multiply = []<typename T>(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
};
inline constexpr auto negate = []<typename T>(T x) { return static_cast<T>(-wrapping(x)); };
inline constexpr auto square = [](auto x) { return multiply(x, x); };

inline constexpr auto absolute = []<typename T>(T x) -> T {
  if constexpr (std::floating_point<T>) return std::fabs(x);
  return x > 0 ? x : std::is_signed_v<T> ? negate(x) : x;
};

/// A NaN wins, wherever it stands. With `||`, a chain of these would not vectorize.
inline constexpr auto maximum = []<typename T>(T a, T b) { return (a > b) | is_nan(a) ? a : b; };
inline constexpr auto minimum = []<typename T>(T a, T b) { return (a < b) | is_nan(a) ? a : b; };

/// Integers truncate. Dividing one by zero gives zero, as in NumPy, and the lowest by -1 gives itself.
inline constexpr auto divide = []<typename T>(T a, T b) {
  if (std::integral<T> && b == 0) return T{0};
  if (std::signed_integral<T> && b == static_cast<T>(-1)) return negate(a);
  return static_cast<T>(a / b);
};

/// Has the sign of `a`. For integers it is zero if `b` is.
inline constexpr auto truncated_remainder = []<typename T>(T a, T b) -> T {
  if constexpr (std::floating_point<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1)) ? T{0} : static_cast<T>(a % b);
  }
};

/// Has the sign of `b`.
inline constexpr auto floored_remainder = []<typename T>(T a, T b) -> T {
  const T rest = truncated_remainder(a, b);
  if (rest == 0) return std::floating_point<T> ? static_cast<T>(std::copysign(0, b)) : T{0};
  return (rest > 0) == (b > 0) ? rest : add(rest, b);
};

/// Truncates. What is out of range gives the nearest integer that is in it, and NaN gives zero.
template <std::integral To, std::floating_point From>
To saturate(From x) {
  using Limits = std::numeric_limits<To>;
  // Unlike the largest integer, the power of two above it is exact in every floating-point type.
  constexpr From kAbove = static_cast<From>((Limits::max() >> 1) + 1) * 2;
  constexpr auto kLowest = static_cast<From>(Limits::lowest());
  const From bounded = x < kAbove ? (x > kLowest ? x : kLowest) : From{0};
  return x >= kAbove ? Limits::max() : static_cast<To>(bounded);
}

}  // namespace ferrule::detail::cpu::scalar
