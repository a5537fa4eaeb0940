#include "ops/contrib/group_query_attention.hpp"

#include "ops/arguments.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/layer_checks.hpp"

namespace ferrule::detail {
namespace {

using enum GroupQueryParams::Input;
using enum GroupQueryParams::Output;

void require_types(const ShapeContext& context) {
  context.require_same_dtype(kQuery, kLastIndices);
  require_type(context, "seqlens_k", kLastIndices, DataType::Int32);
  require_type(context, "total_sequence_length", kTotalLength, DataType::Int32);
  require_type(context, "cos_cache", kCos, context.dtype(kQuery));
  require_type(context, "sin_cache", kSin, context.dtype(kQuery));
  require_type(context, "position_ids", kPositions, DataType::Int64);
  require_type(context, "attention_bias", kBias, context.dtype(kQuery));
  require_type(context, "head_sink", kSinks, context.dtype(kQuery));
  require_type(context, "query_seqlens", kQueryCounts, DataType::Int32);
}

void require_companions(const ShapeContext& context, const GroupQueryParams& params) {
  const auto has = [&](std::size_t input) { return context.has_input(input); };
  const auto gives = [&](std::size_t output) { return context.node().output(output) != nullptr; };
  context.require(has(kKey) == has(kValue), "'key' and 'value' must come together");
  context.require(has(kPastKey) == has(kPastValue), "'past_key' and 'past_value' must come together");
  context.require(gives(kPresentKey) == gives(kPresentValue),
                  "'present_key' and 'present_value' must come together");
  context.require(!params.rotates || (has(kCos) && has(kSin)),
                  "'do_rotary' needs 'cos_cache' and 'sin_cache'");
  context.require(params.is_causal || !params.window, "'local_window_size' needs 'causal'");
}

void require_rotation(const ShapeContext& context, Dim batch, Dim tokens, Dim size) {
  const Dims& cos = dims_of_rank(context, "cos_cache", kCos, 2);
  context.require(may_equal(min(cos[1] * 2, size), cos[1] * 2),
                  "'cos_cache' has {} pairs, which do not fit in a head of {} elements", cos[1], size);
  require_shape(context, "sin_cache", kSin, cos);
  require_shape(context, "position_ids", kPositions, {batch, tokens});
}

void require_bias(const ShapeContext& context, const Dims& scores) {
  const Dims& bias = dims_of_rank(context, "attention_bias", kBias, 4);
  const auto or_one = [&](std::size_t axis) { return may_equal(bias[axis], 1) ? bias[axis] : scores[axis]; };
  require_shape(context, "attention_bias", kBias, {or_one(0), or_one(1), scores[2], scores[3]});
}

/// Exporters give it the shape [batch] or [batch, 1].
void require_one_for_each(const ShapeContext& context, std::string_view name, std::size_t index, Dim batch) {
  if (!context.has_input(index) || !context.input(index).dims) return;
  context.require(may_equal(product(context.dims(index)), batch),
                  "'{}' must have one element for each of {} sequences, but has the shape {}", name, batch,
                  context.dims(index));
}

void group_query_rule(ShapeContext& context) {
  const GroupQueryParams params = group_query_params(context.node());
  require_types(context);
  require_companions(context, params);
  const Dims& query = dims_of_rank(context, "query", kQuery, 3);
  const Dim batch = query[0];
  const Dim tokens = query[1];
  const Dim size = head_size(query[2], params.heads_in_query());
  context.require(!size.is(0), "a head cannot be empty");
  context.set_dims({batch, tokens, size * params.query_heads});
  Dims cache = {batch, params.key_heads, Dim::unknown(), size};
  const auto set_present = [&] {
    for (std::size_t i = kPresentKey; i < context.output_count(); ++i) context.output(i).dims = cache;
  };
  set_present();

  if (!params.is_packed) {
    // A layer that shares the cache of another has no keys of its own.
    const Dim keys = dims_of_rank(context, "key", kKey, 3)[1];
    require_shape(context, "key", kKey, {batch, may_equal(keys, 0) ? keys : tokens, size * params.key_heads});
    require_shape(context, "value", kValue, context.dims(kKey));
  }
  require_shape(context, "past_key", kPastKey, cache);
  const Dim capacity = context.has_input(kPastKey) ? context.dims(kPastKey)[2] : 0;
  cache[2] = capacity;
  require_shape(context, "past_value", kPastValue, cache);
  require_one_for_each(context, "seqlens_k", kLastIndices, batch);
  require_one_for_each(context, "query_seqlens", kQueryCounts, batch);
  require_shape(context, "head_sink", kSinks, {params.query_heads});
  if (params.rotates) require_rotation(context, batch, tokens, size);

  require_one_element(context, "total_sequence_length", kTotalLength);
  const Dim total = context.contents(kTotalLength).front();
  context.require(may_equal(min(tokens, total), tokens),
                  "'total_sequence_length' is {}, which is less than the {} new tokens", total, tokens);
  const Dims scores = {batch, params.query_heads, tokens, total};
  if (context.has_input(kBias)) require_bias(context, scores);
  cache[2] = max(capacity, total);
  set_present();
  context.count_products(scores, size * 2);
}

}  // namespace

GroupQueryParams group_query_params(const Node& node) {
  const std::int64_t queries = head_count(node, "num_heads");
  const std::int64_t keys = head_count(node, "kv_num_heads");
  if (queries % keys != 0)
    fail(ErrorCode::InvalidModel, "{} query heads cannot share {} key heads", queries, keys);
  const std::int64_t window = node.attributes.get_int("local_window_size", -1);
  return {.query_heads = queries,
          .key_heads = keys,
          .is_packed = node.input(kKey) == nullptr,
          .scale = node.attributes.get_float("scale", 0),
          .softcap = node.attributes.get_float("softcap", 0),
          .is_causal = node.attributes.get_flag("causal", true),
          .window = window >= 0 ? std::optional(window) : std::nullopt,
          .rotates = node.attributes.get_flag("do_rotary"),
          .is_interleaved = node.attributes.get_flag("rotary_interleaved"),
          // Exporters write -1 for "no".
          .is_smooth = node.attributes.get_int("smooth_softmax", 0) == 1};
}

void add_contrib_decoder_operators(OperatorTable& table) {
  // The last six attributes matter only with features that are refused.
  table.add({.type = "GroupQueryAttention",
             .rule = group_query_rule,
             .inputs = {kTotalLength + 1, kQueryCounts + 1, inputs_at(kKey, kValue, kPastKey, kPastValue)},
             .outputs = {1, kScores + 1},
             .attributes =
                 "causal do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale "
                 "smooth_softmax softcap k_quant_type kv_cache_bit_width qk_norm_epsilon qk_output "
                 "sliding_window_cache v_quant_type",
             .reads_values = inputs_at(kTotalLength),
             .domain = kMicrosoftDomain});
}

}  // namespace ferrule::detail
