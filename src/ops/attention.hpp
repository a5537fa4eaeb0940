// FusedAttention(q, k, v, mask?) is softmax(scale * Q * K + mask) * V, where Q [..., queries, depth],
// K [..., depth, keys] and V [..., keys, width] are transposes of the first three inputs, all of one rank,
// and the output is a transpose of the result. Everything broadcasts as MatMul and Add do.
//
// PackedAttention is the same on one tensor [A, B, 3 * heads * depth], which it takes three times. Each input
// stands for its own third of the last axis, as [A, B, heads, depth].
#pragma once

#include <array>
#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

inline constexpr std::size_t kMaskInput = 3;

struct AttentionParams {
  float scale = 1;
  /// A row whose softmax is NaN, as when every key is masked, gives zeros.
  bool zero_nan_rows = false;
  /// As Transpose's `perm`. Those of Q, V and the output keep the last axis last; that of K keeps it among
  /// the last two.
  std::array<Ints, 3> input_perms;
  Ints output_perm;
  /// 0 for FusedAttention.
  std::int64_t packed_heads = 0;

  /// With no transposes.
  static AttentionParams plain(std::size_t rank);
  /// Whether the perms are permutations that meet those conditions.
  bool is_valid() const;
};

AttentionParams attention_params(const Node& node);
Attributes to_attributes(const AttentionParams& params);

}  // namespace ferrule::detail
