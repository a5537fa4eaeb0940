#include "ir/shape_context.hpp"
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

/// What holds for a value that is one of two.
TypeInfo either(const ShapeContext& context, const TypeInfo& a, const TypeInfo& b) {
  context.require(a.kind == b.kind && a.dtype == b.dtype, "one branch gives {} and the other {}", a, b);
  TypeInfo type{.kind = a.kind, .dtype = a.dtype};
  if (a.dims && b.has_rank(a.dims->size())) {
    type.dims = a.dims;
    for (std::size_t axis = 0; axis < a.dims->size(); ++axis) {
      if (!same((*a.dims)[axis], (*b.dims)[axis])) (*type.dims)[axis] = Dim::unknown();
    }
  }
  return type;
}

void if_rule(ShapeContext& context) {
  const Graph* first = &branch(context, "then_branch");
  const Graph* second = &branch(context, "else_branch");
  // A branch that always fails gives no values, so it has no say in their types.
  if (first_fault(*first) != nullptr) first = second;
  if (first_fault(*second) != nullptr) second = first;
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    context.output(i) = either(context, first->outputs()[i]->type, second->outputs()[i]->type);
  }
  context.require(context.dtype(0) == DataType::Bool, "the condition must be bool");
}

}  // namespace

void add_control_flow_operators(OperatorTable& table) {
  table.add(
      {.type = "If", .rule = if_rule, .outputs = {1, kVariadic}, .attributes = "then_branch else_branch"});
}

}  // namespace ferrule::detail
