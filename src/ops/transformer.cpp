// The layers of language models.
#include "ops/transformer.hpp"

#include <algorithm>

#include "ops/arguments.hpp"
#include "ops/layer_checks.hpp"
#include "ops/operators.hpp"
#include "ops/working_type.hpp"

namespace ferrule::detail {
namespace {

void rotary_rule(ShapeContext& context) {
  context.require_same_dtype(0, 3);
  require_type(context, "position_ids", 3, DataType::Int64);
  const Dims& dims = context.dims(0);
  context.set_dims(dims);
  const RotaryParams params = rotary_params(context.node(), dims);
  const Dim pairs = floor_div(params.rotated, 2);
  context.require(may_equal(pairs * 2, params.rotated) &&
                      may_equal(min(params.rotated, params.head_size), params.rotated),
                  "it rotates pairs within a head of {} elements, and cannot rotate {}", params.head_size,
                  params.rotated);
  // One row of positions may serve the whole batch.
  const auto batch_of = [&](const Dims& given) { return may_equal(given[0], 1) ? given[0] : dims[0]; };
  if (context.has_input(3)) {
    require_shape(context, "position_ids", 3,
                  {batch_of(dims_of_rank(context, "position_ids", 3, 2)), params.tokens});
    require_shape(context, "cos_cache", 1, {Dim::unknown(), pairs});
  } else {
    require_shape(context, "cos_cache", 1,
                  {batch_of(dims_of_rank(context, "cos_cache", 1, 3)), params.tokens, pairs});
  }
  require_shape(context, "sin_cache", 2, context.dims(1));
}

void tensor_scatter_rule(ShapeContext& context) {
  context.require_same_dtype(0, 2);
  require_type(context, "write_indices", 2, DataType::Int64);
  Dims dims = context.dims(0);
  context.set_dims(dims);
  const std::size_t axis = tensor_scatter_params(context.node(), dims.size()).axis;
  require_shape(context, "write_indices", 2, {dims[0]});
  const Dim length = dims_of_rank(context, "update", 1, dims.size())[axis];
  context.require(may_equal(min(length, dims[axis]), length), "an update of {} does not fit a cache of {}",
                  length, dims[axis]);
  dims[axis] = length;
  require_shape(context, "update", 1, dims);
}

/// Checks an input of LinearAttention that the update rule needs or forbids, and that has one of two widths.
void require_gate(const ShapeContext& context, std::string_view name, std::size_t index, bool is_needed,
                  Dim narrow, Dim wide) {
  context.require(context.has_input(index) == is_needed, "this update rule {} '{}'",
                  is_needed ? "needs" : "does not take", name);
  if (!is_needed) return;
  require_type(context, name, index, context.dtype(0));
  const Dim width = dims_of_rank(context, name, index, 3)[2];
  context.require(may_equal(width, narrow) || may_equal(width, wide), "'{}' must be {} or {} wide, not {}",
                  name, narrow, wide, width);
  require_shape(context, name, index, {context.dims(0)[0], context.dims(0)[1], width});
}

void linear_attention_rule(ShapeContext& context) {
  using Params = LinearAttentionParams;
  context.require_same_dtype(0, 3);
  for (std::size_t i = 1; i < context.output_count(); ++i)
    context.output(i).dtype = context.dtype(context.has_input(Params::kStateInput) ? Params::kStateInput : 0);
  const Params params = linear_attention_params(context.node());
  const std::string_view rule = context.attributes().get_string("update_rule", "gated_delta");
  context.require(rule == "linear" || rule == "gated" || rule == "delta" || rule == "gated_delta",
                  "the update rule {} is none of 'linear', 'gated', 'delta' and 'gated_delta'", quote(rule));

  const Dims& query = dims_of_rank(context, "query", 0, 3);
  const Dim batch = query[0];
  const Dim tokens = query[1];
  const Dim depth = head_size(query[2], params.query_heads);
  const Dim width = head_size(dims_of_rank(context, "value", 2, 3)[2], params.value_heads);
  context.require(!depth.is(0) && !width.is(0), "a head cannot be empty");
  const Dims state = {batch, params.value_heads, depth, width};
  context.set_dims({batch, tokens, width * params.output_heads});
  context.output(1).dims = state;
  if (context.output_count() > 2) context.output(2).dims = {batch, tokens, params.value_heads, depth, width};

  require_shape(context, "key", 1, {batch, tokens, depth * params.key_heads});
  require_shape(context, "value", 2, {batch, tokens, Dim::unknown()});
  require_shape(context, "past_state", Params::kStateInput, state);
  require_gate(context, "decay", Params::kDecayInput, rule.starts_with("gated"), params.value_heads,
               depth * params.value_heads);
  require_gate(context, "beta", Params::kBetaInput, rule.ends_with("delta"), 1, params.value_heads);
}

void causal_conv_rule(ShapeContext& context) {
  context.require_same_dtype(0, 4);
  const CausalConvParams params = causal_conv_params(context.node());
  const Dims& dims = dims_of_rank(context, "input", 0, 3);
  context.set_dims(dims);
  const Dim taps = dims_of_rank(context, "weight", 1, 3)[2];
  context.require(!taps.is(0), "the kernel cannot be empty");
  const Dims state = {dims[0], dims[1], (taps - 1) * params.dilation};
  context.output(1).dims = state;
  require_shape(context, "weight", 1, {dims[1], 1, taps});
  require_shape(context, "bias", 2, {dims[1]});
  require_shape(context, "past_state", 3, state);
}

void grouped_matmul_rule(ShapeContext& context) {
  context.require_same_dtype(0, 2);
  require_index_type(context, "group_indices", 2);
  require_type(context, "bias", 3, context.dtype(0));
  const bool is_transposed = context.attributes().get_flag("transB");
  const Dims& input = dims_of_rank(context, "input", 0, 2);
  const Dims& weights = dims_of_rank(context, "weights", 1, 3);
  const Dim depth = weights[is_transposed ? 2 : 1];
  const Dim columns = weights[is_transposed ? 1 : 2];
  const Dim selections = dims_of_rank(context, "group_indices", 2, 2)[1];
  const Dims result = {input[0], selections, columns};
  context.set_dims(result);
  context.count_products(result, depth);
  require_shape(context, "input", 0, {input[0], depth});
  require_shape(context, "group_indices", 2, {input[0], selections});
  require_shape(context, "bias", 3, {weights[0], columns});
}

/// GeGLU and SwiGLU, whose attributes are those of their activations.
void expand_gated_unit(Expansion& e) {
  const Term gate = e.input(0);
  const Term value = e.input(1);
  const DataType type = working_float_type({gate, value});
  e.require(gate.dtype() == value.dtype(), "element types differ: {} and {}", gate.dtype(), value.dtype());
  const bool has_ranks = gate.type().dims && value.type().dims;
  e.require(!has_ranks || std::ranges::equal(gate.dims(), value.dims(), may_equal),
            "the gate and the value must have one shape");
  Term y = gate.cast(type).op(e.node().is("GeGLU") ? "Gelu" : "Swish", {}, e.attributes()) * value.cast(type);
  // Mul would broadcast. These views refuse a product that is larger than either factor.
  if (!has_ranks || !same(gate.dims(), value.dims()))
    y = y.reshape_to({value.shape()}).reshape_to({gate.shape()});
  e.set_output(y.cast(gate.dtype()));
}

void add_attention(OperatorTable& table) {
  Operator op{.type = "Attention",
              .since = 23,
              .inputs = {3, 6},
              .outputs = {1, 4},
              .attributes =
                  "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
              .expand = expand_attention};
  table.add(op);
  op.since = 24;
  op.inputs.max = 7;
  table.add(op);
  op.since = 25;
  op.attributes =
      "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
      "softcap softmax_precision";
  table.add(op);
}

void add_stateful_layers(OperatorTable& table) {
  // The chunk size is a hint that may not change the results.
  Operator attention{.type = "LinearAttention",
                     .since = 27,
                     .rule = linear_attention_rule,
                     .inputs = {3, 6},
                     .outputs = {2},
                     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule"};
  table.add(attention);
  attention.since = 29;
  attention.outputs.max = 3;
  attention.attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads";
  table.add(attention);

  Operator conv{.type = "CausalConvWithState",
                .since = 27,
                .rule = causal_conv_rule,
                .inputs = {2, 4},
                .outputs = {2},
                .attributes = "activation"};
  table.add(conv);
  conv.since = 29;
  conv.attributes = "activation dilation";
  table.add(conv);
}

}  // namespace

RotaryParams rotary_params(const Node& node, std::span<const Dim> input) {
  if (input.size() != 3 && input.size() != 4)
    fail(ErrorCode::InvalidModel, "the input must have 3 or 4 dimensions, not {}", input.size());
  const bool is_packed = input.size() == 3;
  const Dim heads = is_packed ? head_count(node, "num_heads") : input[1];
  const std::int64_t stated_heads = node.attributes.get_int("num_heads", 0);
  if (stated_heads != 0 && !may_equal(stated_heads, heads))
    fail(ErrorCode::InvalidModel, "'num_heads' is {}, but the input has {}", stated_heads, heads);
  const Dim size = is_packed ? head_size(input[2], heads.value()) : input[3];
  const std::int64_t rotated = node.attributes.get_int("rotary_embedding_dim", 0);
  if (rotated < 0)
    fail(ErrorCode::InvalidModel, "'rotary_embedding_dim' cannot be negative, but is {}", rotated);
  return {.heads = heads,
          .tokens = input[input.size() - 2],
          .head_size = size,
          .rotated = rotated == 0 ? size : rotated,
          .is_interleaved = node.attributes.get_flag("interleaved")};
}

TensorScatterParams tensor_scatter_params(const Node& node, std::size_t rank) {
  const std::size_t axis = ShapeContext::axis(node.attributes.get_int("axis", -2), rank);
  if (axis == 0) fail(ErrorCode::InvalidModel, "the sequence axis cannot be the batch axis");
  const std::string_view mode = node.attributes.get_string("mode", "linear");
  if (mode != "linear" && mode != "circular")
    fail(ErrorCode::InvalidModel, "the mode {} is neither 'linear' nor 'circular'", quote(mode));
  return {axis, mode == "circular"};
}

LinearAttentionParams linear_attention_params(const Node& node) {
  const std::int64_t queries = head_count(node, "q_num_heads");
  const std::int64_t keys = head_count(node, "kv_num_heads");
  const bool has_value_heads = node.attributes.get_int("v_num_heads", 0) != 0;
  const std::int64_t values = has_value_heads ? head_count(node, "v_num_heads") : keys;
  if (queries % keys != 0 || values % keys != 0 || (has_value_heads && queries != keys)) {
    fail(ErrorCode::InvalidModel, "{} query heads, {} key heads and {} value heads cannot be grouped",
         queries, keys, values);
  }
  return {queries, keys, values, std::max(queries, values), node.attributes.get_float("scale", 0)};
}

CausalConvParams causal_conv_params(const Node& node) {
  const std::int64_t dilation = node.attributes.get_int("dilation", 1);
  if (dilation < 1) fail(ErrorCode::InvalidModel, "'dilation' must be positive, not {}", dilation);
  const std::string_view name = node.attributes.get_string("activation", "none");
  if (name != "none" && name != "silu" && name != "swish")
    fail(ErrorCode::InvalidModel, "the activation {} is none of 'none', 'silu' and 'swish'", quote(name));
  return {dilation, name != "none"};
}

void add_transformer_operators(OperatorTable& table) {
  add_attention(table);
  add_stateful_layers(table);
  table.add({.type = "RotaryEmbedding",
             .since = 23,
             .rule = rotary_rule,
             .inputs = {3, 4},
             .attributes = "interleaved num_heads rotary_embedding_dim"});
  table.add({.type = "TensorScatter",
             .since = 24,
             .rule = tensor_scatter_rule,
             .inputs = {2, 3},
             .attributes = "axis mode"});
  table.add(
      {.type = "SwiGLU", .since = 28, .inputs = {2}, .attributes = "alpha", .expand = expand_gated_unit});
  table.add({.type = "GeGLU",
             .since = 29,
             .inputs = {2},
             .attributes = "approximate",
             .expand = expand_gated_unit});
  table.add({.type = "GroupedMatMul",
             .since = 29,
             .rule = grouped_matmul_rule,
             .inputs = {3, 4},
             .attributes = "transB"});
}

}  // namespace ferrule::detail
