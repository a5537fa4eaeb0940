// ONNX Runtime's Attention and MultiHeadAttention in standard operators, which providers fuse again.
#pragma once

#include "ops/expansion.hpp"

namespace ferrule::detail {

/// The part of Attention that follows the projection. `qkv` is [batch, tokens, Q, K and V side by side], with
/// its bias added; the other terms may be omitted. It reads the node's attributes (num_heads, scale,
/// unidirectional, mask_filter_value and qkv_hidden_sizes) and sets outputs 0 and 1, of `qkv`'s type.
void attend_projected(Expansion& e, Term qkv, Term mask_index, Term past, Term attention_bias);

void expand_projecting_attention(Expansion& e);
void expand_multi_head_attention(Expansion& e);

}  // namespace ferrule::detail
