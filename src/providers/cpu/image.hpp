// The fast convolutions and pools work on channels-last images with three spatial axes.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base/arithmetic.hpp"
#include "ops/window.hpp"
#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

struct ImageAxis : WindowAxis {
  int64_t input = 1;
  int64_t output = 1;

  static ImageAxis of(const Window& window, std::size_t axis, int64_t input) {
    return {window.resolved(axis, input), input, window.output_size(axis, input).value()};
  }

  /// The input position under a tap of the window at an output position. It may lie in the padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_begin;
  }
  bool contains(int64_t position) const { return position >= 0 && position < input; }
  bool is_padded() const { return pad_begin > 0 || source(output - 1, kernel - 1) >= input; }
  /// How many taps at an output position lie before the input position `limit`.
  int64_t taps_before(int64_t position, int64_t limit) const {
    return std::min(kernel, ceil_div(std::max<int64_t>(limit - source(position, 0), 0), dilation));
  }
  /// The taps that lie on the input or its declared padding. With `ceil_mode` a window may reach further.
  int64_t taps_with_padding(int64_t position) const { return taps_before(position, input + pad_end); }
};

struct ImageGeometry {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  /// Depth, height and width. An image with fewer axes has sizes of 1 in front.
  std::array<ImageAxis, kImageAxes> axes{};

  /// For a step whose first input is the image.
  static ImageGeometry of(const KernelContext& context, const Window& window, int64_t output_channels);

  const ImageAxis& height() const { return axes[1]; }
  const ImageAxis& width() const { return axes[2]; }
  /// In one image.
  int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  /// Rows run along the width, and are counted through the whole batch.
  int64_t output_rows() const { return batch * axes[0].output * axes[1].output; }
  /// The rows of taps in a window.
  int64_t tap_rows() const { return axes[0].kernel * axes[1].kernel; }

  /// For each row of taps, the input row that it lies on, or null in the padding.
  template <typename T>
  void find_input_rows(const T* x, int64_t output_row, const T** rows) const;
  /// Channels last, with the given number of spatial axes.
  Shape output_shape(std::size_t spatial_rank) const;
};

/// Lets a channels-last kernel run a standard node, whose images it transposes through the scratch. For a
/// channels-last node it does nothing.
class ChannelsLastAdapter {
 public:
  ChannelsLastAdapter() = default;
  /// For `prepare`.
  ChannelsLastAdapter(KernelContext& context, const ImageGeometry& geometry);

  const float* input(const KernelContext& context, const Microkernels& simd) const;
  /// Where the kernel writes, if `target` is where a channels-last node would.
  float* output(const KernelContext& context, float* target) const;
  /// To be called once the kernel has written.
  void finish(const KernelContext& context, const Microkernels& simd) const;

 private:
  ImageGeometry geometry_;
  std::optional<std::size_t> input_;
  std::optional<std::size_t> output_;
};

}  // namespace ferrule::detail::cpu
