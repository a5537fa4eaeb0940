// Each convolution and pool becomes its channels-last form between two transposes. The one behind it then
// sinks through the nodes that do not care about layout, until it meets the one in front of the next, and
// both go.
#include <algorithm>

#include "ir/operator.hpp"
#include "ir/shape_context.hpp"
#include "ops/movement.hpp"
#include "ops/permutation.hpp"
#include "passes/axes.hpp"
#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

std::size_t rank_of(const Edge* edge) { return edge->type.dims ? edge->type.dims->size() : 0; }

Ints channels_first_permutation(std::size_t rank) {
  return inverse_permutation(channels_last_permutation(rank));
}

/// The channels-last tensor that an edge is the transpose of, or null.
Edge* channels_last_source(const Edge* edge) {
  // At rank 3, the transposes in both directions have the same permutation.
  if (edge->layout == Layout::ChannelsLast) return nullptr;
  const Node* node = edge->producer;
  const std::size_t rank = rank_of(edge);
  if (rank < 3 || node == nullptr || !node->is("Transpose") || !node->is_understood()) return nullptr;
  return transpose_permutation(*node, rank) == channels_first_permutation(rank) ? node->inputs[0] : nullptr;
}

/// Whether a channels-last form of the edge, as an operand of this rank, costs nothing more in a run.
bool is_free_to_convert(const Edge* edge, std::size_t rank) {
  // Only the first few readers are looked at, which keeps the pass linear.
  constexpr std::size_t kReadersSearched = 8;
  if (edge->is_constant() || edge->type.has_rank(0)) return true;
  if (!edge->type.has_rank(rank)) return false;
  const auto converts = [&](const Use& use) {
    return use.node->is("Transpose") && use.node->is_understood() &&
           transpose_permutation(*use.node, rank) == channels_last_permutation(rank);
  };
  const Dims& dims = *edge->type.dims;
  const bool moves_nothing =
      dims[1].is(1) || std::all_of(dims.begin() + 2, dims.end(), [](Dim dim) { return dim.is(1); });
  return moves_nothing || channels_last_source(edge) != nullptr ||
         std::ranges::any_of(edge->uses | std::views::take(kReadersSearched), converts);
}

Edge* to_channels_last(Match& m, Edge* edge, std::size_t rank) {
  if (edge == nullptr || edge->type.has_rank(0)) return edge;
  if (Edge* source = channels_last_source(edge)) return source;
  if (rank_of(edge) < rank) {
    Ints shape(edge->weight->shape.begin(), edge->weight->shape.end());
    shape.insert(shape.begin(), rank - shape.size(), 1);
    edge = m.reshape(edge, shape);
  }
  Edge* result = m.transpose(edge, channels_last_permutation(rank));
  result->layout = Layout::ChannelsLast;
  return result;
}

/// Builds a node on channels-last inputs, and gives its result in the standard layout.
Edge* build_channels_last(Match& m, NodeSpec spec) {
  Edge* result = m.build(std::move(spec));
  result->layout = Layout::ChannelsLast;
  return m.transpose(result, channels_first_permutation(rank_of(result)));
}

void add_spatial(RewritePass& rules, std::string_view type, std::string_view channels_last_type) {
  rules.add(
      op(type, {any("x")}),
      [](const Match& m) { return is_float(m) && rank_of(m["x"]) >= 3 && m.result().dims; },
      [=](Match& m) {
        NodeSpec spec = spec_of(m.root());
        spec.op_type = channels_last_type;
        spec.domain = kFerruleDomain;
        spec.inputs[0] = to_channels_last(m, m["x"], rank_of(m["x"]));
        return build_channels_last(m, std::move(spec));
      });
}

bool can_sink(const Match& m) {
  const std::size_t rank = rank_of(m.root().outputs[0]);
  const std::vector<Edge*>& inputs = m.root().inputs;
  const auto is_transposed = [&](const Edge* input) {
    return input != nullptr && channels_last_source(input) != nullptr;
  };
  return std::ranges::any_of(inputs, is_transposed) && rank >= 3 &&
         std::ranges::all_of(
             inputs, [&](const Edge* input) { return input == nullptr || is_free_to_convert(input, rank); });
}

NodeSpec with_channels_last_inputs(Match& m) {
  NodeSpec spec = spec_of(m.root());
  for (Edge*& input : spec.inputs) input = to_channels_last(m, input, m.result().dims->size());
  return spec;
}

Edge* sink_through_concat(Match& m) {
  const std::size_t rank = m.result().dims->size();
  NodeSpec spec = with_channels_last_inputs(m);
  spec.attributes.set(
      "axis", channels_first_permutation(rank)[ShapeContext::axis(spec.attributes.get_int("axis", 1), rank)]);
  return build_channels_last(m, std::move(spec));
}

/// The reduction, if it is one of a transposed tensor over exactly its spatial axes.
std::optional<ReduceParams> spatial_reduction(const Match& m) {
  if (!is_float(m) || channels_last_source(m["x"]) == nullptr) return std::nullopt;
  ReduceParams spatial;
  for (std::size_t axis = 2; axis < rank_of(m["x"]); ++axis) spatial.axes.set(axis);
  if (m.root().op_type.starts_with("Global")) return spatial;
  const std::optional<ReduceParams> params = known_reduction(m, m.root());
  return params && params->axes == spatial.axes ? params : std::nullopt;
}

void add_reduction(RewritePass& rules, const Pattern& pattern, std::string_view type) {
  rules.add(
      pattern, [](const Match& m) { return spatial_reduction(m).has_value(); },
      [=](Match& m) {
        const bool keep_dims = spatial_reduction(m).value().keep_dims;
        Ints axes = identity_permutation(rank_of(m["x"]) - 1);
        axes.erase(axes.begin());
        NodeSpec spec{std::string(type),
                      {channels_last_source(m["x"]), m.add(Tensor::from(axes, {std::ssize(axes)}))},
                      {{"keepdims", std::int64_t{keep_dims ? 1 : 0}}}};
        return keep_dims ? build_channels_last(m, std::move(spec)) : m.build(std::move(spec));
      });
}

}  // namespace

std::shared_ptr<const Pass> use_channels_last() {
  auto rules = std::make_shared<RewritePass>("use_channels_last");
  const Pattern x = any("x");
  add_spatial(*rules, "Conv", "FusedConv");
  add_spatial(*rules, "MaxPool", "ChannelsLastMaxPool");
  add_spatial(*rules, "AveragePool", "ChannelsLastAveragePool");
  add_reduction(*rules, op("GlobalAveragePool", {x}) | op("ReduceMean", {x}), "ReduceMean");
  add_reduction(*rules, op("GlobalMaxPool", {x}) | op("ReduceMax", {x}), "ReduceMax");
  rules->add(op("Concat"), can_sink, sink_through_concat);
  rules->add(
      any_op(), [](const Match& m) { return m.root().op->has(kElementwise) && can_sink(m); },
      [](Match& m) { return build_channels_last(m, with_channels_last_inputs(m)); });
  return rules;
}

}  // namespace ferrule::detail
