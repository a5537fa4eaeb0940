// The sliding window that convolution and pooling share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

enum class Padding : std::uint8_t { Explicit, SameUpper, SameLower };

struct WindowAxis {
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_begin = 0;
  std::int64_t pad_end = 0;

  /// The input positions from the first tap to the last.
  std::int64_t extent() const { return (kernel - 1) * dilation + 1; }
};

/// What a transposed window adds. It stands on each input position, and its taps and pads lie on the output.
struct Transposition {
  Ints output_padding;
  /// Empty unless it takes the place of the pads.
  Ints output_shape;
};

struct Window {
  std::vector<WindowAxis> axes;
  Padding padding = Padding::Explicit;
  bool ceil_mode = false;
  std::optional<Transposition> transposition;

  Dim output_size(std::size_t axis, Dim input_size) const;
  /// An axis with `auto_pad` turned into explicit pads for this input size.
  WindowAxis resolved(std::size_t axis, std::int64_t input_size) const;
};

/// Reads and checks the strides, dilations and padding for a kernel of these sizes.
Window window_params(const Attributes& attributes, std::span<const std::int64_t> kernel);
/// The same for ConvTranspose and MaxUnpool.
Window transposed_window_params(const Attributes& attributes, std::span<const std::int64_t> kernel);

/// The most spatial axes that Ferrule's own convolution and pooling operators take.
inline constexpr std::size_t kImageAxes = 3;

/// Those take and give [N, spatial..., C]; the standard's [N, C, spatial...].
inline bool is_channels_last(const Node& node) { return node.domain == kFerruleDomain; }

/// An image's dims by meaning, whatever its layout.
struct ImageDims {
  Dim batch;
  Dim channels;
  Dims spatial;

  /// Fewer than three dims are an error.
  static ImageDims of(const Dims& dims, bool channels_last);
  Dims dims(bool channels_last) const;
};

}  // namespace ferrule::detail
