#include "ops/control_flow.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/arguments.hpp"
#include "ops/infer.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

const Graph& branch(const ShapeContext& context, std::string_view name) {
  const Graph* graph = context.node().subgraph(name);
  context.require(graph != nullptr, "the attribute '{}' is required", name);
  context.require(graph->inputs().size() == context.node().captures, "'{}' may not declare inputs", name);
  context.require(graph->outputs().size() == context.output_count(), "'{}' has {} outputs, and the node {}",
                  name, graph->outputs().size(), context.output_count());
  return *graph;
}

void if_rule(ShapeContext& context) {
  const Graph* first = &branch(context, "then_branch");
  const Graph* second = &branch(context, "else_branch");
  const Error* fault = first_fault(*first);
  // A branch that always fails gives no values, so it has no say in their types.
  if (fault != nullptr) first = second;
  if (first_fault(*second) != nullptr) second = first;
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    context.output(i) = either(first->outputs()[i]->type, second->outputs()[i]->type);
  }
  if (fault != nullptr && first_fault(*second) != nullptr) throw *fault;
  require_type(context, "condition", 0, DataType::Bool);
}

const Graph& body_of(const ShapeContext& context) {
  const Graph* graph = context.node().subgraph("body");
  context.require(graph != nullptr, "the attribute 'body' is required");
  return *graph;
}

/// What holds for a body's result in every iteration: its symbols may stand for another size in each.
TypeInfo in_any_iteration(const ShapeContext& context, const Edge* result) {
  // The nodes that read it need a type, even if the body never runs.
  if (result->type.dtype == DataType::Undefined) {
    if (const Error* fault = first_fault(body_of(context))) throw *fault;
  }
  context.require(result->type.kind == ValueKind::Tensor, "its body gives {}, where a tensor is needed",
                  result->type);
  TypeInfo type{.dtype = result->type.dtype, .dims = result->type.dims};
  if (type.dims)
    std::ranges::replace_if(*type.dims, [](Dim dim) { return !dim.is_constant(); }, Dim::unknown());
  return type;
}

TypeInfo with_axis(TypeInfo type, std::int64_t axis, Dim size) {
  if (type.dims)
    type.dims->insert(type.dims->begin() + std::ptrdiff_t(ShapeContext::axis(axis, type.dims->size() + 1)),
                      size);
  return type;
}

void loop_rule(ShapeContext& context) {
  const Graph& body = body_of(context);
  const std::size_t carried = loop_carried_count(context.node());
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    const Edge* result = body.outputs()[1 + i];
    if (i >= carried) {
      context.output(i) = with_axis(in_any_iteration(context, result), 0, Dim::unknown());
      continue;
    }
    const TypeInfo& type = body.inputs()[kLoopControls + i]->type;
    context.output(i) =
        type.kind == ValueKind::Optional && type.item && result->type.kind != type.kind ? *type.item : type;
  }
  const std::size_t own = context.input_count() - context.node().captures;
  if (own > 0) require_type(context, "trip count", 0, DataType::Int64);
  if (own > 1) require_type(context, "condition", 1, DataType::Bool);
  const TypeInfo& condition = body.outputs()[0]->type;
  context.require(condition.dtype == DataType::Bool || condition.dtype == DataType::Undefined ||
                      first_fault(body) != nullptr,
                  "its body gives {} as the condition, which must be bool", condition);
}

void scan_rule(ShapeContext& context) {
  const Graph& body = body_of(context);
  const ScanParams params = scan_params(context.node());
  if (params.is_batched) require_type(context, "lengths", 0, DataType::Int64);
  const std::optional<Dims>& scanned = context.input(params.first_state() + params.states).dims;
  const auto size = [&](std::int64_t axis) {
    return scanned ? (*scanned)[ShapeContext::axis(axis, scanned->size())] : Dim::unknown();
  };
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    TypeInfo type =
        i < params.states
            ? body.inputs()[i]->type
            : with_axis(in_any_iteration(context, body.outputs()[i]), params.output_axes[i - params.states],
                        params.is_batched ? Dim::unknown() : size(params.input_axes[0]));
    context.output(i) = params.is_batched ? with_axis(std::move(type), 0, size(0)) : type;
  }
}

void sequence_map_rule(ShapeContext& context) {
  const Graph& body = body_of(context);
  for (std::size_t i = 0; i < context.output_count(); ++i)
    context.output(i) =
        TypeInfo::container(ValueKind::Sequence, in_any_iteration(context, body.outputs()[i]));
  const TypeInfo& first = context.input(0);
  context.require(first.kind == ValueKind::Sequence || first.dtype == DataType::Undefined,
                  "the first input must be a sequence");
}

Ints list_of(const Node& node, std::string_view name, std::size_t count) {
  Ints list = node.attributes.get_ints(name, Ints(count));
  if (list.size() != count)
    fail(ErrorCode::InvalidModel, "'{}' has {} entries, but needs {}", name, list.size(), count);
  return list;
}

}  // namespace

std::size_t loop_carried_count(const Node& node) {
  return std::max(node.inputs.size() - node.captures, kLoopControls) - kLoopControls;
}

ScanParams scan_params(const Node& node) {
  ScanParams params{.is_batched = node.opset < 9};
  const auto operands = static_cast<std::int64_t>(node.inputs.size() - node.captures - params.first_state());
  const auto scanned = node.attributes.required<std::int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > operands || operands - scanned > std::ssize(node.outputs)) {
    fail(ErrorCode::InvalidModel, "'num_scan_inputs' is {}, which does not suit {} inputs and {} outputs",
         scanned, operands, node.outputs.size());
  }
  params.states = static_cast<std::size_t>(operands - scanned);
  params.input_axes = list_of(node, "scan_input_axes", static_cast<std::size_t>(scanned));
  params.input_is_reversed =
      list_of(node, params.is_batched ? "directions" : "scan_input_directions", params.input_axes.size());
  params.output_axes = list_of(node, "scan_output_axes", node.outputs.size() - params.states);
  params.output_is_reversed = list_of(node, "scan_output_directions", params.output_axes.size());
  return params;
}

void add_control_flow_operators(OperatorTable& table) {
  const auto add = [&](std::string_view type, std::int64_t since, ShapeRule rule, Arity inputs,
                       std::string_view attributes) {
    table.add({.type = type,
               .since = since,
               .rule = rule,
               .inputs = inputs,
               .outputs = {1, kVariadic},
               .attributes = attributes,
               .traits = kTakesContainers});
  };
  add("If", 1, if_rule, {1}, "then_branch else_branch");
  add("Loop", 1, loop_rule, {0, kVariadic, inputs_at(0, 1)}, "body");
  add("Scan", 8, scan_rule, {2, kVariadic, inputs_at(0)}, "body directions num_scan_inputs");
  add("Scan", 9, scan_rule, {1, kVariadic},
      "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions");
  add("SequenceMap", 17, sequence_map_rule, {1, kVariadic}, "body");
}

}  // namespace ferrule::detail
