#pragma once

#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "providers/cpu/image.hpp"

namespace ferrule::detail::cpu {

/// Finds the pixels under a sliding window, in one channel of an image with any number of axes. Windows,
/// their taps and the pixels are each numbered in row-major order.
class WindowWalk {
 public:
  /// One tap of `count` neighbouring windows. It lies on the pixels `pixel`, `pixel + step()` and so on.
  struct Run {
    int64_t tap;
    int64_t window;
    int64_t pixel;
    int64_t count;
  };
  using Visit = FunctionRef<void(const Run&)>;

  /// For a node's first input, or Col2Im's output, [N, C, spatial...]. With a transposed window, the windows
  /// are this image's positions and the pixels are the result's.
  WindowWalk(const Window& window, const Shape& image);

  /// Their `input` counts pixels, and their `output` windows.
  std::span<const ImageAxis> axes() const { return axes_; }
  int64_t pixels() const { return pixels_; }
  int64_t windows() const { return windows_; }
  int64_t taps() const { return taps_; }
  int64_t step() const { return axes_.back().stride; }

  /// Visits the taps that are not in the padding, of the windows from `begin` to before `end`. Each window
  /// meets its taps in order.
  void for_each_run(int64_t begin, int64_t end, Visit visit) const;

  /// The place of a window along each axis.
  using Position = std::array<int64_t, kMaxRank>;
  Position position(int64_t window) const;

 private:
  void walk_axis(std::size_t axis, const Position& first, const Run& row, Visit visit) const;

  std::vector<ImageAxis> axes_;
  int64_t pixels_ = 1;
  int64_t windows_ = 1;
  int64_t taps_ = 1;
};

}  // namespace ferrule::detail::cpu
