// Integer arithmetic on sizes.
#pragma once

#include <cstdint>

namespace ferrule::detail {

[[noreturn]] void throw_size_overflow();

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw_size_overflow();
  return sum;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw_size_overflow();
  return product;
}

/// For a count that is not negative and a positive divisor.
constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

}  // namespace ferrule::detail
