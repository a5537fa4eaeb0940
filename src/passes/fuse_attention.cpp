// First the core, softmax(Q * K + mask) * V, is found. The node then takes in the scales and transposes
// around it.
#include <cmath>

#include "ops/attention.hpp"
#include "ops/movement.hpp"
#include "ops/normalization.hpp"
#include "ops/permutation.hpp"
#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::detail {
namespace {

Pattern scaled(const Pattern& value) { return value * scalar("factor") | value / scalar("divisor"); }

float scale_of(const Match& m) { return m.number("factor", 1) / m.number("divisor", 1); }

Edge* build_attention(Match& m, std::vector<Edge*> inputs, const AttentionParams& params) {
  return m.build({"FusedAttention", std::move(inputs), to_attributes(params), std::string(kFerruleDomain)});
}

bool is_attention(const Match& m) {
  if (!is_float(m) || !m.result().dims) return false;
  const std::size_t rank = m.result().dims->size();
  for (const std::string_view name : {"q", "k", "v", "softmax"}) {
    if (rank < 2 || !m[name]->type.has_rank(rank)) return false;
  }
  // With constant keys or values it is a pair of layers, whose weights are better packed once.
  return softmax_params(m.node("softmax"), rank).first == rank - 1 && std::isnormal(scale_of(m)) &&
         !m["k"]->is_constant() && !m["v"]->is_constant();
}

void add_core(RewritePass& rules) {
  const Pattern product = op("MatMul", {any("q"), any("k")});
  const Pattern scores = scaled(product) | product;
  const Pattern softmax = op("Softmax", {(scores + any("mask")) | scores}).named("softmax");
  const Pattern cleaned = op("Where", {op("IsNaN", {softmax}), scalar(0.0F), softmax}).named("cleaned");
  rules.add(op("MatMul", {softmax | cleaned, any("v")}), is_attention, [](Match& m) {
    AttentionParams params = AttentionParams::plain(m.result().dims->size());
    params.scale = scale_of(m);
    params.zero_nan_rows = m["cleaned"] != nullptr;
    return build_attention(m, {m["q"], m["k"], m["v"], m["mask"]}, params);
  });
}

/// Adds a rule that replaces what `operand` matches at one input by its "x", if `change` gives valid
/// parameters.
void add_absorption(RewritePass& rules, std::size_t input, const Pattern& operand,
                    void (*change)(const Match&, std::size_t, AttentionParams&)) {
  std::vector<Pattern> inputs(input, any());
  inputs.push_back(operand);
  const auto changed = [=](const Match& m) {
    AttentionParams params = attention_params(m.root());
    change(m, input, params);
    return params;
  };
  rules.add(
      fused_op("FusedAttention", std::move(inputs)),
      [=](const Match& m) { return changed(m).is_valid() && std::isnormal(changed(m).scale); },
      [=](Match& m) {
        std::vector<Edge*> edges = m.root().inputs;
        edges[input] = m["x"];
        return build_attention(m, std::move(edges), changed(m));
      });
}

void take_scale(const Match& m, std::size_t /*input*/, AttentionParams& params) {
  params.scale *= scale_of(m);
}

void take_transpose(const Match& m, std::size_t input, AttentionParams& params) {
  Ints& perm = params.input_perms[input];
  perm = permuted(transpose_permutation(m.node("transposed"), perm.size()), perm);
}

AttentionParams with_output_transposed(const Match& m) {
  AttentionParams params = attention_params(m.node("attention"));
  params.output_perm =
      permuted(params.output_perm, transpose_permutation(m.root(), params.output_perm.size()));
  return params;
}

}  // namespace

std::shared_ptr<const Pass> fuse_attention() {
  auto rules = std::make_shared<RewritePass>("fuse_attention");
  add_core(*rules);
  for (const std::size_t input : {0, 1, 2}) {
    if (input < 2) add_absorption(*rules, input, scaled(any("x")), take_scale);
    add_absorption(*rules, input, op("Transpose", {any("x")}).named("transposed").shared(), take_transpose);
  }
  rules->add(
      op("Transpose", {fused_op("FusedAttention").named("attention")}),
      [](const Match& m) { return with_output_transposed(m).is_valid(); },
      [](Match& m) { return build_attention(m, m.node("attention").inputs, with_output_transposed(m)); });
  return rules;
}

}  // namespace ferrule::detail
