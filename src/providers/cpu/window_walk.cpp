#include "providers/cpu/window_walk.hpp"

#include <algorithm>

namespace ferrule::detail::cpu {

WindowWalk::WindowWalk(const Window& window, const Shape& image) {
  for (std::size_t index = 0; index < window.axes.size(); ++index) {
    ImageAxis& axis = axes_.emplace_back(ImageAxis::of(window, index, image[2 + index]));
    if (window.transposition) std::swap(axis.input, axis.output);
    pixels_ = checked_mul(pixels_, axis.input);
    windows_ = checked_mul(windows_, axis.output);
    taps_ = checked_mul(taps_, axis.kernel);
  }
}

WindowWalk::Position WindowWalk::position(int64_t window) const {
  Position result{};
  for (std::size_t axis = axes_.size() - 1; axis > 0; --axis) {
    result[axis] = window % axes_[axis].output;
    window /= axes_[axis].output;
  }
  result[0] = window;
  return result;
}

void WindowWalk::for_each_run(int64_t begin, int64_t end, Visit visit) const {
  while (begin < end) {
    const Position first = position(begin);
    const int64_t count = std::min(end - begin, axes_.back().output - first[axes_.size() - 1]);
    walk_axis(0, first, {0, begin, 0, count}, visit);
    begin += count;
  }
}

/// `row` has the tap and the pixel that the axes before this one give.
void WindowWalk::walk_axis(std::size_t axis, const Position& first, const Run& row, Visit visit) const {
  const ImageAxis& sizes = axes_[axis];
  const bool is_last = axis + 1 == axes_.size();
  const int64_t last_window = first[axis] + (is_last ? row.count - 1 : 0);
  const int64_t end_tap = sizes.taps_before(first[axis], sizes.input);
  for (int64_t tap = sizes.taps_before(last_window, 0); tap < end_tap; ++tap) {
    const int64_t source = sizes.source(first[axis], tap);
    Run run{row.tap * sizes.kernel + tap, row.window, row.pixel * sizes.input + source, row.count};
    if (!is_last) {
      walk_axis(axis + 1, first, run, visit);
      continue;
    }
    if (sizes.source(last_window, tap) >= sizes.input)
      run.count = ceil_div(sizes.input - source, sizes.stride);
    if (source < 0) {
      const int64_t skipped = ceil_div(-source, sizes.stride);
      run = {run.tap, run.window + skipped, run.pixel + skipped * sizes.stride, run.count - skipped};
    }
    if (run.count > 0) visit(run);
  }
}

}  // namespace ferrule::detail::cpu
