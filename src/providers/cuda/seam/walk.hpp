// From an item's number to its place in strided tensors.
#pragma once

#include "providers/cuda/seam/portable.hpp"

namespace ferrule::detail::cuda {

inline constexpr int kMaxAxes = 8;

/// Divides what is not negative by a product and a shift; a GPU has no instruction for integer division.
struct Divisor {
  Index value = 1;
  std::uint32_t multiplier = 1;
  std::uint32_t shift = 0;

  /// For a positive size.
  static Divisor of(std::int64_t size) {
    const auto wide = static_cast<std::uint64_t>(size);
    const auto bits = static_cast<std::uint32_t>(std::bit_width(wide - 1));
    return {static_cast<Index>(size),
            static_cast<std::uint32_t>((((std::uint64_t{1} << bits) - wide) << 32U) / wide + 1), bits};
  }

  /// Returns the remainder, and leaves the quotient in `number`.
  FERRULE_PORTABLE Index split(Index& number) const {
    const auto n = static_cast<std::uint32_t>(number);
    const auto high = static_cast<std::uint32_t>(std::uint64_t{n} * multiplier >> 32U);
    number = static_cast<Index>((high + n) >> shift);
    return static_cast<Index>(n) - number * value;
  }
};

/// Axes, the innermost first, with their strides in each of `N` tensors. There is at least one.
template <int N>
struct Walk {
  Index rank = 1;
  Divisor sizes[kMaxAxes]{};
  Index strides[kMaxAxes][N]{};

  FERRULE_PORTABLE void find(Index item, Index (&offsets)[N]) const {
    for (int k = 0; k < N; ++k) offsets[k] = 0;
    for (Index axis = 0; axis < rank; ++axis) {
      const Index position = sizes[axis].split(item);
      for (int k = 0; k < N; ++k) offsets[k] += position * strides[axis][k];
    }
  }

  FERRULE_PORTABLE Index find(Index item) const {
    Index offsets[N];
    find(item, offsets);
    return offsets[0];
  }
};

}  // namespace ferrule::detail::cuda
