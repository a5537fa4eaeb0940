#include "ops/attention.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/matmul.hpp"
#include "ops/operators.hpp"
#include "ops/permutation.hpp"

namespace ferrule::detail {
namespace {

constexpr std::array<std::string_view, 3> kPermNames = {"q_perm", "k_perm", "v_perm"};

void attention_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  const AttentionParams params = attention_params(context.node());
  context.require(params.is_valid(), "its permutations are not valid");
  const std::size_t rank = params.output_perm.size();
  const auto operand = [&](std::size_t input) {
    Dims dims = context.dims(input);
    if (params.packed_heads > 0) {
      dims.push_back(floor_div(dims.back(), 3 * params.packed_heads));
      dims[dims.size() - 2] = params.packed_heads;
    }
    context.require(dims.size() == rank, "input {} must have {} dimensions", input, rank);
    return permuted(dims, params.input_perms[input]);
  };
  const Dims queries = operand(0);
  Dims scores = matmul_dims(queries, operand(1));
  if (context.has_input(kMaskInput)) scores = broadcast_dims(scores, context.dims(kMaskInput));
  context.require(scores.size() == rank, "the mask has more than {} dimensions", rank);
  const Dims result = matmul_dims(scores, operand(2));
  context.count_products(scores, queries.back());
  context.count_products(result, scores.back());
  context.set_dims(permuted(result, params.output_perm));
}

}  // namespace

AttentionParams AttentionParams::plain(std::size_t rank) {
  const Ints identity = identity_permutation(rank);
  return {.input_perms = {identity, identity, identity}, .output_perm = identity};
}

bool AttentionParams::is_valid() const {
  const std::size_t rank = output_perm.size();
  if (rank < 2 || rank > kMaxRank) return false;
  const Ints identity = identity_permutation(rank);
  const auto keeps_last_axis = [&](const Ints& perm, std::size_t among) {
    return std::ranges::is_permutation(perm, identity) &&
           std::ranges::count(std::span(perm).last(among), identity.back()) == 1;
  };
  return keeps_last_axis(input_perms[0], 1) && keeps_last_axis(input_perms[1], 2) &&
         keeps_last_axis(input_perms[2], 1) && keeps_last_axis(output_perm, 1);
}

AttentionParams attention_params(const Node& node) {
  AttentionParams params;
  params.scale = node.attributes.get_float("scale", 1);
  params.zero_nan_rows = node.attributes.get_flag("zero_nan_rows");
  for (std::size_t i = 0; i < kPermNames.size(); ++i)
    params.input_perms[i] = node.attributes.get_ints(kPermNames[i]);
  params.output_perm = node.attributes.get_ints("output_perm");
  params.packed_heads = node.attributes.get_int("heads", 0);
  return params;
}

Attributes to_attributes(const AttentionParams& params) {
  Attributes attributes{{"scale", params.scale},
                        {"zero_nan_rows", std::int64_t{params.zero_nan_rows ? 1 : 0}},
                        {"output_perm", params.output_perm}};
  for (std::size_t i = 0; i < kPermNames.size(); ++i) attributes.set(kPermNames[i], params.input_perms[i]);
  if (params.packed_heads > 0) attributes.set("heads", params.packed_heads);
  return attributes;
}

void add_attention_operators(OperatorTable& table) {
  table.add({.type = "FusedAttention",
             .rule = attention_rule,
             .inputs = {3, 4},
             .attributes = "scale zero_nan_rows q_perm k_perm v_perm output_perm",
             .domain = kFerruleDomain});
  table.add({.type = "PackedAttention",
             .rule = attention_rule,
             .inputs = {3, 4},
             .attributes = "scale zero_nan_rows q_perm k_perm v_perm output_perm heads",
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
