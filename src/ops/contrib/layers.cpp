// The activations and the position embedding, and the rows of attention.
#include "ops/contrib/layers.hpp"

#include "ops/contrib/attention.hpp"
#include "ops/contrib/input_checks.hpp"
#include "ops/contrib/operators.hpp"

namespace ferrule::detail {
namespace {

/// Gelu, BiasGelu and FastGelu.
void expand_gelu(Expansion& e) {
  const Term x = e.input(0);
  const Term bias = e.input(1);
  check_shape("bias", bias, {known_size(x, -1)});
  Attributes attributes;
  if (e.node().is("FastGelu", kMicrosoftDomain)) attributes.set("approximate", "tanh");
  e.set_output((bias ? x + bias : x).op("Gelu", {}, std::move(attributes)));
}

void expand_quick_gelu(Expansion& e) {
  e.set_output(e.input(0).op("Swish", {}, {{"alpha", e.attributes().get_float("alpha", 1.702F)}}));
}

/// As [batch or 1, tokens]. A single number is the position of the first token.
Term token_positions(Expansion& e, Term x, Term given) {
  if (given.rank() == 2) return given;
  e.require(given.rank() == 0 || (given.rank() == 1 && may_equal(given.dims()[0], 1)),
            "'position_ids' must be one number or a matrix, but has the shape {}", given.dims());
  const Term steps = e.op("Range", {e.integer(0), x.size(-2).squeeze({0}), e.integer(1)});
  return given.reshape({1, 1}) + steps;
}

// `is_packed_batching` only allows more tokens than the caches have rows, which is always allowed here.
void expand_rotary(Expansion& e) {
  const Term x = e.input(0);
  const Term cos = e.input(2);
  const Term sin = e.input(3);
  e.require(x.rank() == 3 || x.rank() == 4, "the input must have 3 or 4 dimensions, not {}", x.rank());
  check_rank("cos_cache", cos, 2);
  const Term positions = token_positions(e, x, e.input(1));
  Attributes attributes = e.attributes();
  attributes.erase("scale");
  attributes.erase("is_packed_batching");

  if (x.rank() == 3 && attributes.get_int("num_heads", 0) == 0) {
    e.require(attributes.get_int("rotary_embedding_dim", 0) == 0, "'rotary_embedding_dim' needs 'num_heads'");
    const Dim size = known_size(cos, 1) * 2;
    const Dim heads = floor_div(x.dims()[2], size);
    e.require(may_equal(heads * size, x.dims()[2]), "a width of {} does not divide into heads of {}",
              x.dims()[2], size);
    if (!heads.is_constant()) {
      // With each token as a sequence of its own, the heads are an axis and need no attribute.
      const Term tokens = x.size(0) * x.size(1);
      const Term depth = cos.size(1) * 2;
      const Term one = e.ints({1});
      const Term each = positions.op("Expand", {x.shape(0, 2)}).reshape_to({tokens, one});
      const Term y = x.reshape_to({tokens, x.size(2) / depth, one, depth})
                         .op("RotaryEmbedding", {cos, sin, each}, std::move(attributes));
      return e.set_output(y.reshape_to({x.shape()}));
    }
    attributes.set("num_heads", heads.value());
  }
  e.set_output(x.op("RotaryEmbedding", {cos, sin, positions}, std::move(attributes)));
}

}  // namespace

void add_contrib_layers(OperatorTable& table) {
  add_contrib_normalizations(table);
  add_contrib_products(table);
  const auto add = [&](Operator op) {
    op.domain = kMicrosoftDomain;
    table.add(op);
  };
  add({.type = "Gelu", .expand = expand_gelu});
  add({.type = "BiasGelu", .inputs = {2}, .expand = expand_gelu});
  add({.type = "FastGelu", .inputs = {1, 2}, .expand = expand_gelu});
  add({.type = "QuickGelu", .attributes = "alpha", .expand = expand_quick_gelu});
  add({.type = "RotaryEmbedding",
       .inputs = {4},
       .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
       .expand = expand_rotary});
  add({.type = "Attention",
       .inputs = {2, 7},
       .outputs = {1, 2},
       .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                     "rotary_embedding_dim scale unidirectional",
       .expand = expand_projecting_attention});
  add({.type = "MultiHeadAttention",
       .inputs = {1, 10},
       .outputs = {1, 4},
       .attributes = "mask_filter_value num_heads scale unidirectional",
       .expand = expand_multi_head_attention});
}

}  // namespace ferrule::detail
