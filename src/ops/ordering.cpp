// Operators that sort.
#include "ops/ordering.hpp"

#include "ops/arguments.hpp"
#include "ops/indexing.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void top_k_rule(ShapeContext& context) {
  context.output(1).dtype = DataType::Int64;
  require_type(context, "K", 1, DataType::Int64);
  require_one_element(context, "K", 1);
  Dims dims = context.dims(0);
  const std::size_t axis = top_k_axis(context.node(), dims.size());
  const Dim size = std::exchange(dims[axis], Dim::unknown());
  context.output(0).dims = context.output(1).dims = dims;

  const Dim k =
      context.has_input(1) ? context.contents(1)[0] : context.attributes().required<std::int64_t>("k");
  require_sizes(context, "K", {k});
  context.require(!k.is_constant() || !size.is_constant() || k.value() <= size.value(),
                  "'K' is {}, but axis {} has only {} elements", k, axis, size);
  dims[axis] = k;
  context.output(0).dims = context.output(1).dims = dims;
}

void unique_rule(ShapeContext& context) {
  for (std::size_t i = 1; i < context.output_count(); ++i) {
    context.output(i) = {.dtype = DataType::Int64, .dims = Dims{Dim::unknown()}};
  }
  const std::int64_t sorted = context.attributes().get_int("sorted", 1);
  context.require(sorted == 0 || sorted == 1, "'sorted' is {}, but must be 0 or 1", sorted);
  context.set_dims(dims_of_some_slices(context));
}

}  // namespace

std::size_t top_k_axis(const Node& node, std::size_t rank) {
  return ShapeContext::axis(node.attributes.get_int("axis", -1), rank);
}

void add_ordering_operators(OperatorTable& table) {
  table.add({.type = "TopK", .rule = top_k_rule, .outputs = {2}, .attributes = "axis k"});
  for (const auto& [since, attributes] : {std::pair{10, "axis"}, std::pair{11, "axis largest sorted"}}) {
    table.add({.type = "TopK",
               .since = since,
               .rule = top_k_rule,
               .inputs = {2},
               .outputs = {2},
               .attributes = attributes,
               .reads_values = inputs_at(1)});
  }
  table.add(
      {.type = "Unique", .since = 11, .rule = unique_rule, .outputs = {1, 4}, .attributes = "axis sorted"});
}

}  // namespace ferrule::detail
