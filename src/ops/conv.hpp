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

// DepthwiseBlock is a two-dimensional, depthwise FusedConv with a pointwise one before it (the expansion),
// after it (the projection), or both. Its window and second input are the depthwise one's. Its bias, residual
// and epilogue are the last one's, and the others have the activations named "expansion" and "depthwise".
inline constexpr std::size_t kExpansionWeights = 4;
inline constexpr std::size_t kExpansionBias = 5;
inline constexpr std::size_t kProjectionWeights = 6;
/// Only with a projection.
inline constexpr std::size_t kDepthwiseBias = 7;

/// ConcatConv is a pointwise FusedConv of the channels of its first input and of those from this one on.
inline constexpr std::size_t kFurtherParts = 4;

// The inputs of DeformConv after the weights.
inline constexpr std::size_t kDeformOffsets = 2;
inline constexpr std::size_t kDeformBias = 3;
inline constexpr std::size_t kDeformMask = 4;

/// DeformConv's groups of input channels that share their offsets and mask. It is positive.
std::int64_t offset_groups(const Node& node);

}  // namespace ferrule::detail
