#include "ops/infer.hpp"

#include <algorithm>

#include "base/tensor_access.hpp"
#include "ir/shape_context.hpp"
#include "ops/contrib/omissions.hpp"
#include "ops/control_flow.hpp"
#include "ops/custom.hpp"
#include "ops/expansion.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

const Operator* find_operator(const Node& node) {
  if (node.custom) return custom_decline_reason(node) ? nullptr : &custom_operator_row();
  const Operator* op = builtin_operators().lookup(node.op_type, node.domain, node.opset);
  if (op == nullptr) return nullptr;
  const bool understood =
      std::ranges::all_of(node.attributes, [&](const auto& entry) { return op->understands(entry.first); }) &&
      std::ranges::all_of(node.subgraphs,
                          [&](const Subgraph& graph) { return op->understands(graph.attribute); });
  return understood ? op : nullptr;
}

void check_arity(std::span<Edge* const> edges, Arity arity, std::string_view role) {
  if (edges.size() < arity.min || edges.size() > arity.max) {
    fail(ErrorCode::InvalidModel, "it has {} {}s, but needs at {} {}", edges.size(), role,
         edges.size() < arity.min ? "least" : "most", edges.size() < arity.min ? arity.min : arity.max);
  }
  const std::size_t required = arity.max == kVariadic ? edges.size() : arity.min;
  for (std::size_t i = 0; i < required; ++i) {
    const bool is_optional = i < 32 && (arity.optional >> i & 1U) != 0;
    if (edges[i] == nullptr && !is_optional) fail(ErrorCode::InvalidModel, "{} {} is required", role, i);
  }
}

void follow_constant(Edge& edge, const WeightResolver& weights) {
  if (!edge.is_constant() || edge.type.contents || !has_contents(edge.type.dtype)) return;
  if (edge.weight->shape.element_count() > kMaxContents) return;
  edge.type.contents = to_dims(to_int64s(weights.load(*edge.weight)));
}

/// Checks what a rule gave, and names its unknown sizes so that they can be recognized further on.
void complete(TypeInfo& type, SymbolTable& symbols) {
  if (!type.dims) return type.contents.reset();
  if (type.dims->size() > kMaxRank) {
    fail(ErrorCode::Unsupported, "an output has {} dimensions, and the limit is {}", type.dims->size(),
         kMaxRank);
  }
  for (Dim& dim : *type.dims) {
    if (dim.is_unknown()) dim = symbols.new_symbol();
    if (dim.is_constant() && dim.value() < 0) fail(ErrorCode::InvalidModel, "an output would be {}", type);
  }
  const std::optional<Shape> shape = type.static_shape();
  const std::int64_t count = shape ? shape->element_count() : -1;
  if (type.contents && (count != std::ssize(*type.contents) || count > kMaxContents)) type.contents.reset();
}

double infer_by_expansion(const Node& node, std::span<TypeInfo> outputs, const Graph& graph,
                          const WeightResolver& weights) {
  double flops = 0;
  rehearse(
      node, [&](Expansion& e) { node.op->expand(e); }, graph, weights,
      [&](const Expansion& e) {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
          if (e.outputs()[i] != nullptr) outputs[i] = e.outputs()[i]->type;
        }
        flops = e.flops();
      });
  return flops;
}

void require_tensors(const Node& node) {
  for (const Edge* input : node.inputs) {
    if (input != nullptr && input->type.kind != ValueKind::Tensor)
      fail(ErrorCode::InvalidModel, "it takes only tensors");
  }
}

double apply_rule(const Node& node, std::span<const RuleInput> inputs, std::span<TypeInfo> outputs,
                  const Graph& graph, const WeightResolver& weights) {
  ShapeContext context(node, inputs, outputs, false);
  check_arity(std::span(node.inputs).first(node.inputs.size() - node.captures), node.op->inputs, "input");
  check_arity(node.outputs, node.op->outputs, "output");
  double flops = std::numeric_limits<double>::quiet_NaN();
  if (!node.op->has(kTakesContainers)) require_tensors(node);
  try {
    if (node.op->rule == nullptr) {
      flops = infer_by_expansion(node, outputs, graph, weights);
    } else {
      node.op->rule(context);
      flops = context.flops();
    }
  } catch (const Undetermined&) {
    // The outputs keep what the rule knew.
  }
  for (TypeInfo& output : outputs) complete(output, *graph.symbols());
  return flops;
}

std::vector<std::string> input_types(const Node& node) {
  std::vector<std::string> types;
  for (const Edge* input : node.inputs) types.push_back(input != nullptr ? to_string(input->type) : "none");
  return types;
}

}  // namespace

double infer_node(Node& node, Graph& graph, const WeightResolver& weights) {
  node.op = find_operator(node);
  node.fault.reset();
  std::vector<RuleInput> inputs(node.inputs.size());
  std::vector<Tensor> values(node.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Edge* edge = node.inputs[i];
    if (edge == nullptr) continue;
    follow_constant(*edge, weights);
    inputs[i].type = &edge->type;
    if (edge->is_constant() && node.op != nullptr && node.op->reads_value(i)) {
      inputs[i].value = &(values[i] = weights.load(*edge->weight));
    }
  }

  std::vector<TypeInfo> outputs(node.outputs.size());
  double flops = std::numeric_limits<double>::quiet_NaN();
  try {
    infer_subgraphs(node, weights);
    if (node.op != nullptr && omitted_feature(node)) node.op = nullptr;
    if (node.op != nullptr) flops = apply_rule(node, inputs, outputs, graph, weights);
  } catch (const Error& error) {
    node.fault = error_in_node(error, node, input_types(node));
    for (TypeInfo& output : outputs)
      output = {.kind = output.kind, .dtype = output.dtype, .item = output.item};
  }
  if (node.op == nullptr) return flops;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] != nullptr) node.outputs[i]->type = std::move(outputs[i]);
  }
  return flops;
}

double infer_shapes(Graph& graph, const WeightResolver& weights) {
  double flops = 0;
  for (Node* node : graph.sorted_nodes()) flops += infer_node(*node, graph, weights);
  return flops;
}

const Error* first_fault(const Graph& graph) {
  for (const Node* node : graph.sorted_nodes()) {
    if (node->fault) return &*node->fault;
  }
  return nullptr;
}

Error error_in_node(const Error& error, const Node& node, std::span<const std::string> input_types) {
  return {error.code(),
          fmt::format("{} with inputs ({}): {}", describe(node), fmt::join(input_types, ", "), error.what())};
}

}  // namespace ferrule::detail
