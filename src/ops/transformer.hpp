#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/graph.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

/// The standard's Attention, as nodes that the CPU fuses into FusedAttention.
void expand_attention(Expansion& e);

struct RotaryParams {
  Dim heads;
  Dim tokens;
  Dim head_size;
  /// The leading elements of each head that are rotated.
  Dim rotated;
  /// Pairs are neighbours, and not half of `rotated` apart.
  bool is_interleaved;
};

RotaryParams rotary_params(const Node& node, std::span<const Dim> input);

struct TensorScatterParams {
  std::size_t axis;
  bool is_circular;
};

TensorScatterParams tensor_scatter_params(const Node& node, std::size_t rank);

/// There is one state for each value head. Where one kind of head is fewer than another, neighbours share
/// one.
struct LinearAttentionParams {
  static constexpr std::size_t kStateInput = 3;
  static constexpr std::size_t kDecayInput = 4;
  static constexpr std::size_t kBetaInput = 5;

  std::int64_t query_heads;
  std::int64_t key_heads;
  std::int64_t value_heads;
  std::int64_t output_heads;
  /// 0 stands for 1 / sqrt(the size of a key).
  float scale;
};

LinearAttentionParams linear_attention_params(const Node& node);

struct CausalConvParams {
  std::int64_t dilation;
  bool has_swish;
};

CausalConvParams causal_conv_params(const Node& node);

}  // namespace ferrule::detail
