#pragma once

#include <cstdint>

#include "ops/window.hpp"

namespace ferrule::detail {

/// Of every convolution. The weights are [output channels, input channels in a group, kernel...], or if it is
/// transposed, [input channels, output channels in a group, kernel...].
struct ConvParams {
  Window window;
  std::int64_t groups = 1;
  std::int64_t input_channels = 0;
  std::int64_t output_channels = 0;
};

ConvParams conv_params(const Node& node, const Shape& weights);

inline bool is_transposed_conv(const Node& node) { return node.op_type.ends_with("ConvTranspose"); }

// The inputs of DeformConv after the weights.
inline constexpr std::size_t kDeformOffsets = 2;
inline constexpr std::size_t kDeformBias = 3;
inline constexpr std::size_t kDeformMask = 4;

/// DeformConv's groups of input channels that share their offsets and mask. It is positive.
std::int64_t offset_groups(const Node& node);

}  // namespace ferrule::detail
