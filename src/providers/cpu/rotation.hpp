// The rotary position embedding of one head.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/fail.hpp"

namespace ferrule::detail::cpu {

struct Rotation {
  /// [positions][pairs].
  const float* cos = nullptr;
  const float* sin = nullptr;
  std::int64_t positions = 0;
  std::int64_t pairs = 0;
  /// The elements of a pair are neighbours, and not `pairs` apart.
  bool is_interleaved = false;

  /// Rotates the leading pairs of a head of `size` elements, and copies the rest. `y` is not `x`.
  void apply(std::int64_t position, const float* x, float* y, std::int64_t size) const {
    if (position < 0 || position >= positions)
      fail(ErrorCode::InvalidArgument, "position {} is out of range for a cache of {}", position, positions);
    is_interleaved ? rotate<true>(position * pairs, x, y) : rotate<false>(position * pairs, x, y);
    std::copy(x + 2 * pairs, x + size, y + 2 * pairs);
  }

 private:
  template <bool kIsInterleaved>
  void rotate(std::int64_t start, const float* __restrict x, float* __restrict y) const {
    for (std::int64_t i = 0; i < pairs; ++i) {
      const std::int64_t real = kIsInterleaved ? 2 * i : i;
      const std::int64_t imaginary = real + (kIsInterleaved ? 1 : pairs);
      const float c = cos[start + i];
      const float s = sin[start + i];
      y[real] = c * x[real] - s * x[imaginary];
      y[imaginary] = s * x[real] + c * x[imaginary];
    }
  }
};

}  // namespace ferrule::detail::cpu
