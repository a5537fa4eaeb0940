// The one loop under broadcasting and data movement: merge contiguous dimensions, then walk the runs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "ferrule/shape.hpp"

namespace ferrule::detail::cpu {

/// For each axis, the distance in elements between neighbours. It may be zero or negative.
using Strides = std::array<std::int64_t, kMaxRank>;

Strides dense_strides(const Shape& shape);
/// The strides that read a dense tensor of `shape` as if it were broadcast to `target`.
Strides broadcast_strides(const Shape& shape, const Shape& target);

/// Visits the positions of a shape in row-major order, and follows the offsets of some operands.
class StridedLoop {
 public:
  static constexpr std::size_t kMaxOperands = 4;
  using Offsets = std::array<std::int64_t, kMaxOperands>;

  StridedLoop() = default;
  StridedLoop(const Shape& shape, std::initializer_list<Strides> operands);

  /// The number of positions.
  std::int64_t count() const { return count_; }
  /// The length of a whole run, and each operand's step along it.
  std::int64_t run_length() const { return axes_[0].size; }
  const Offsets& run_steps() const { return axes_[0].steps; }

  Offsets offsets_at(std::int64_t position) const {
    Index index;
    return locate(position, index);
  }

  /// Calls `body(position, offsets, length)` for the runs, or parts of runs, from `begin` to before `end`.
  template <typename Body>
  void for_each_run(std::int64_t begin, std::int64_t end, const Body& body) const {
    if (begin >= end) return;
    Index index;
    Offsets offsets = locate(begin, index);
    while (true) {
      const std::int64_t length = std::min(axes_[0].size - index[0], end - begin);
      body(begin, offsets, length);
      begin += length;
      if (begin == end) return;
      std::size_t axis = 0;
      do {
        advance(offsets, axis, -index[axis]);
        index[axis++] = 0;
        advance(offsets, axis, 1);
      } while (++index[axis] == axes_[axis].size);
    }
  }

 private:
  using Index = std::array<std::int64_t, kMaxRank>;
  struct Axis {
    std::int64_t size = 1;
    Offsets steps{};
  };

  Offsets locate(std::int64_t position, Index& index) const;
  void advance(Offsets& offsets, std::size_t axis, std::int64_t distance) const {
    for (std::size_t i = 0; i < kMaxOperands; ++i) offsets[i] += distance * axes_[axis].steps[i];
  }

  std::array<Axis, kMaxRank> axes_{};  // Innermost first.
  std::size_t rank_ = 1;
  std::int64_t count_ = 1;
};

}  // namespace ferrule::detail::cpu
