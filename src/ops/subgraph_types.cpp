// The types that If, Loop, Scan and SequenceMap hand to their subgraphs.
#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/control_flow.hpp"
#include "ops/infer.hpp"

namespace ferrule::detail {
namespace {

// Each round infers the body again, and so the bodies inside it. Past these, carried values lose their
// shapes.
constexpr int kMaxRounds = 3;
constexpr int kMaxExactHeight = 3;

int nesting_height(const Graph& graph) {
  int height = 0;
  for (const Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs)
      height = std::max(height, nesting_height(*subgraph.graph) + (node->is("If") ? 0 : 1));
  }
  return height;
}

TypeInfo without_shapes(const TypeInfo& type) {
  if (!type.item) return {.kind = type.kind, .dtype = type.dtype};
  return TypeInfo::container(type.kind, without_shapes(*type.item), type.dtype);
}

/// Whether `merged`, which is `either` of `type` and another, says all that `type` does.
bool says_as_much(const TypeInfo& merged, const TypeInfo& type) {
  if (merged.is_empty != type.is_empty || merged.dims.has_value() != type.dims.has_value()) return false;
  if (merged.item && type.item) return says_as_much(*merged.item, *type.item);
  return !type.dims || std::ranges::equal(*merged.dims, *type.dims,
                                          [](Dim a, Dim b) { return b.is_unknown() || same(a, b); });
}

void bind(Graph& body, std::size_t input, TypeInfo type) {
  type.contents.reset();
  if (type.dims) {
    for (Dim& dim : *type.dims) dim = dim.is_unknown() ? body.symbols()->new_symbol() : dim;
  }
  body.inputs()[input]->type = std::move(type);
}

/// Infers a body whose outputs from `first_output` on come back as its inputs from `first_input` on.
void infer_until_stable(Graph& body, std::vector<TypeInfo> carried, std::size_t first_input,
                        std::size_t first_output, const WeightResolver& weights) {
  for (int round = nesting_height(body) < kMaxExactHeight ? 0 : kMaxRounds;; ++round) {
    for (std::size_t i = 0; i < carried.size(); ++i) {
      if (round == kMaxRounds) carried[i] = without_shapes(carried[i]);
      bind(body, first_input + i, carried[i]);
    }
    infer_shapes(body, weights);
    if (first_fault(body) != nullptr && round == 0) return;
    bool is_stable = true;
    for (std::size_t i = 0; i < carried.size(); ++i) {
      TypeInfo next = body.outputs()[first_output + i]->type;
      if (next.kind == ValueKind::Tensor && next.dtype == DataType::Undefined) continue;
      // An optional may come back as its content.
      if (carried[i].kind == ValueKind::Optional && next.kind != ValueKind::Optional)
        next = TypeInfo::container(ValueKind::Optional, std::move(next));
      TypeInfo merged = either(carried[i], next);
      is_stable = is_stable && says_as_much(merged, carried[i]);
      carried[i] = std::move(merged);
    }
    if (is_stable || round == kMaxRounds) return;
  }
}

const TypeInfo& input_type(const Node& node, std::size_t index) {
  if (node.input(index) == nullptr) fail(ErrorCode::InvalidModel, "input {} is required", index);
  return node.inputs[index]->type;
}

void require_counts(const Node& node, const Graph& body, std::size_t inputs, std::size_t outputs) {
  const std::size_t declared = body.inputs().size() - node.captures;
  if (declared == inputs && body.outputs().size() == outputs) return;
  fail(ErrorCode::InvalidModel, "its body has {} inputs and {} outputs, but needs {} and {}", declared,
       body.outputs().size(), inputs, outputs);
}

void infer_loop(const Node& node, Graph& body, const WeightResolver& weights) {
  const std::size_t count = loop_carried_count(node);
  require_counts(node, body, kLoopControls + count, 1 + std::max(count, node.outputs.size()));
  for (const std::size_t i : {0, 1}) {
    // Some exporters declare these with shape [1].
    TypeInfo& type = body.inputs()[i]->type;
    type = {.dtype = i == 0 ? DataType::Int64 : DataType::Bool, .dims = Dims(type.has_rank(1) ? 1 : 0, 1)};
  }
  std::vector<TypeInfo> carried;
  for (std::size_t i = 0; i < count; ++i) carried.push_back(input_type(node, kLoopControls + i));
  infer_until_stable(body, std::move(carried), kLoopControls, 1, weights);
}

TypeInfo without_axis(TypeInfo type, std::int64_t axis) {
  if (type.kind != ValueKind::Tensor) fail(ErrorCode::InvalidModel, "it takes only tensors");
  if (type.dims)
    type.dims->erase(type.dims->begin() + std::ptrdiff_t(ShapeContext::axis(axis, type.dims->size())));
  return type;
}

void infer_scan(const Node& node, Graph& body, const WeightResolver& weights) {
  const ScanParams params = scan_params(node);
  require_counts(node, body, params.states + params.input_axes.size(), node.outputs.size());
  const auto operand = [&](std::size_t i) {
    const TypeInfo& type = input_type(node, params.first_state() + i);
    return params.is_batched ? without_axis(type, 0) : type;
  };
  for (std::size_t i = 0; i < params.input_axes.size(); ++i)
    bind(body, params.states + i, without_axis(operand(params.states + i), params.input_axes[i]));
  std::vector<TypeInfo> carried;
  for (std::size_t i = 0; i < params.states; ++i) carried.push_back(operand(i));
  infer_until_stable(body, std::move(carried), 0, 0, weights);
}

void infer_sequence_map(const Node& node, Graph& body, const WeightResolver& weights) {
  const std::size_t count = node.inputs.size() - node.captures;
  require_counts(node, body, count, node.outputs.size());
  for (std::size_t i = 0; i < count; ++i) {
    const TypeInfo& type = input_type(node, i);
    bind(body, i, type.kind != ValueKind::Sequence ? type : type.item ? *type.item : TypeInfo{});
  }
  infer_shapes(body, weights);
}

}  // namespace

void infer_subgraphs(const Node& node, const WeightResolver& weights) {
  for (const Subgraph& subgraph : node.subgraphs) {
    Graph& graph = *subgraph.graph;
    const auto inner = std::span(graph.inputs()).last(node.captures);
    const auto outer = std::span(node.inputs).last(node.captures);
    for (std::size_t i = 0; i < node.captures; ++i) inner[i]->type = outer[i]->type;
    if (node.op != nullptr && node.is("Loop")) {
      infer_loop(node, graph, weights);
    } else if (node.op != nullptr && node.is("Scan")) {
      infer_scan(node, graph, weights);
    } else if (node.op != nullptr && node.is("SequenceMap")) {
      infer_sequence_map(node, graph, weights);
    } else {
      infer_shapes(graph, weights);
    }
  }
}

}  // namespace ferrule::detail
