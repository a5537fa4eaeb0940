// Self-attention reads Q, K and V from the thirds of one projection. Some models have that already, and take
// it apart with copies; others have three projections of one input, which become one.
#include <algorithm>

#include "ir/least_bytes.hpp"
#include "ops/attention.hpp"
#include "ops/epilogue.hpp"
#include "ops/matmul.hpp"
#include "ops/permutation.hpp"
#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided_view.hpp"

namespace ferrule::detail {
namespace {

/// Q, K and V as heads in the rows of tensors [A, B, width].
struct Heads {
  std::array<StridedView, 3> views;
  std::int64_t count = 0;
  std::int64_t depth = 0;
  /// Whether A is the batch and B the sequence, or the other way round.
  bool is_batch_first = true;
};

/// Whether a view of [batch, heads, sequence, depth] takes whole heads from each row of its source.
bool lies_in_rows(const StridedView& view, const Heads& heads) {
  const Dims& source = *view.source->type.dims;
  const Dims sizes = {source[0], source[1], heads.count, heads.depth};
  const Dims strides = {source[1] * source[2], source[2], heads.depth, 1};
  const Ints perm = heads.is_batch_first ? Ints{0, 2, 1, 3} : Ints{1, 2, 0, 3};
  return std::ranges::all_of(identity_permutation(4), [&](std::int64_t axis) {
    return same(view.sizes[axis], sizes[perm[axis]]) &&
           (view.sizes[axis].is(1) || same(view.strides[axis], strides[perm[axis]]));
  });
}

/// If each operand comes from a tensor that is `parts` times as wide as all its heads.
std::optional<Heads> find_heads(const Match& m, std::int64_t parts) {
  const AttentionParams params = attention_params(m.root());
  if (params.output_perm.size() != 4) return std::nullopt;
  const Dims q = permuted(*m.root().inputs[0]->type.dims, params.input_perms[0]);
  if (!q[1].is_constant() || !q[3].is_constant() || q[1].is(0) || q[3].is(0)) return std::nullopt;
  Heads heads{.views = {}, .count = q[1].value(), .depth = q[3].value()};
  const auto is_source = [&](const Edge& edge) {
    return edge.type.has_rank(3) && edge.type.dims->back().is(parts * heads.count * heads.depth);
  };
  for (std::size_t i = 0; i < heads.views.size(); ++i) {
    const std::optional<StridedView> view = view_of(m.root(), i, is_source, m.weights());
    if (!view) return std::nullopt;
    const Ints perm = permuted(params.input_perms[i], i == 1 ? Ints{0, 1, 3, 2} : identity_permutation(4));
    heads.views[i] = {view->source, view->offset, permuted(view->sizes, perm), permuted(view->strides, perm)};
  }
  for (const bool is_batch_first : {true, false}) {
    heads.is_batch_first = is_batch_first;
    if (std::ranges::all_of(heads.views, [&](const StridedView& view) { return lies_in_rows(view, heads); }))
      return heads;
  }
  return std::nullopt;
}

Edge* build_packed(Match& m, const Heads& heads, Edge* projection) {
  AttentionParams params = attention_params(m.root());
  const Ints perm = heads.is_batch_first ? Ints{0, 2, 1, 3} : Ints{1, 2, 0, 3};
  params.input_perms = {perm, permuted(perm, {0, 1, 3, 2}), perm};
  params.packed_heads = heads.count;
  return m.build({"PackedAttention",
                  {projection, projection, projection, m.root().input(kMaskInput)},
                  to_attributes(params),
                  std::string(kFerruleDomain)});
}

bool takes_thirds(const Match& m) {
  const std::optional<Heads> heads = find_heads(m, 3);
  return heads && std::ranges::all_of(identity_permutation(3), [&](std::int64_t i) {
           const StridedView& view = heads->views[i];
           return view.source == heads->views[0].source && view.offset.is(i * heads->count * heads->depth);
         });
}

/// Whether the value goes nowhere but into `operand`, so that its producer goes with the rewrite.
bool only_feeds(const Edge* source, const Edge* operand) {
  for (; operand != source; operand = operand->producer->inputs[0]) {
    if (!operand->has_one_use()) return false;
  }
  return source->has_one_use();
}

bool has_sibling_projections(const Match& m) {
  const std::optional<Heads> heads = find_heads(m, 1);
  return heads && std::ranges::all_of(identity_permutation(3), [&](std::int64_t i) {
           const Node* layer = heads->views[i].source->producer;
           if (layer == nullptr || !layer->is("Linear", kFerruleDomain) ||
               layer->provider != m.root().provider)
             return false;
           const Edge* bias = layer->input(kBiasInput);
           return layer->inputs[0] == heads->views[0].source->producer->inputs[0] &&
                  heads->views[i].offset.is(0) && only_feeds(layer->outputs[0], m.root().inputs[i]) &&
                  !gemm_params(*layer).transpose_b && (bias == nullptr || bias->is_constant()) &&
                  layer->input(kResidualInput) == nullptr &&
                  epilogue_params(layer->attributes).activation.kind == ActivationKind::None;
         });
}

Edge* merge_projections(Match& m) {
  const Heads heads = find_heads(m, 1).value();
  const Node& first = *heads.views[0].source->producer;
  std::vector<Edge*> weights;
  std::vector<Edge*> biases;
  Strings origins;
  for (const StridedView& view : heads.views) {
    const Node& layer = *view.source->producer;
    Edge* bias = layer.input(kBiasInput);
    weights.push_back(layer.inputs[1]);
    biases.push_back(bias != nullptr ? bias
                                     : m.add(Tensor::zeros(m.result().dtype, {heads.count * heads.depth})));
    origins.insert(origins.end(), layer.origins.begin(), layer.origins.end());
  }
  const auto join = [&](std::vector<Edge*> parts) {
    return m.add({"Concat", std::move(parts), {{"axis", std::int64_t{-1}}}});
  };
  Edge* projection = m.add({.op_type = "Linear",
                            .inputs = {first.inputs[0], join(weights), join(biases)},
                            .domain = std::string(kFerruleDomain),
                            .name = first.name});
  projection->producer->origins = std::move(origins);
  return build_packed(m, heads, projection);
}

}  // namespace

std::shared_ptr<const Pass> pack_attention() {
  auto rules = std::make_shared<RewritePass>("pack_attention");
  rules->add(fused_op("FusedAttention"), takes_thirds, [](Match& m) {
    const Heads heads = find_heads(m, 3).value();
    return build_packed(m, heads, heads.views[0].source);
  });
  return rules;
}

std::shared_ptr<const Pass> merge_attention_projections(GpuLimits limits) {
  auto rules = std::make_shared<RewritePass>("merge_attention_projections");
  const auto can_merge = [=](const Match& m) {
    if (!has_sibling_projections(m)) return false;
    const Node& layer = *find_heads(m, 1).value().views[0].source->producer;
    return 3 * std::max(least_bytes(layer.outputs[0]->type), least_bytes(layer.inputs[1]->type)) <=
           static_cast<double>(limits.tensor_bytes);
  };
  rules->add(fused_op("FusedAttention"), can_merge, merge_projections);
  return rules;
}

}  // namespace ferrule::detail
