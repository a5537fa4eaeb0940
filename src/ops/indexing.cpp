// Operators that select elements by their positions, or find those positions.
#include "ops/indexing.hpp"

#include <algorithm>

#include "ops/arguments.hpp"
#include "ops/contents.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

Dims join(std::initializer_list<std::span<const Dim>> parts) {
  Dims dims;
  for (const std::span<const Dim> part : parts) dims.insert(dims.end(), part.begin(), part.end());
  return dims;
}

void gather_contents(ShapeContext& context, std::size_t axis) {
  const Dim size = context.dims(0)[axis];
  if (context.followed_contents(0) == nullptr || !size.is_constant()) return;
  const std::size_t index_rank = context.dims(1).size();
  set_contents(context.output(), [&](Shape index) {
    const Dim chosen = content_at(context, 1, std::span(index.begin() + axis, index_rank));
    if (!chosen.is_constant()) return Dim::unknown();
    Shape source(std::span(index.begin(), axis));
    source.push_back(chosen.value() < 0 ? chosen.value() + size.value() : chosen.value());
    for (std::size_t i = axis + index_rank; i < index.rank(); ++i) source.push_back(index[i]);
    return content_at(context, 0, source);
  });
}

void gather_rule(ShapeContext& context) {
  require_index_type(context, "indices", 1);
  const std::span<const Dim> data = context.dims(0);
  const std::size_t axis = gather_axis(context.node(), data.size());
  context.set_dims(join({data.first(axis), context.dims(1), data.subspan(axis + 1)}));
  gather_contents(context, axis);
}

void gather_elements_rule(ShapeContext& context) {
  require_index_type(context, "indices", 1);
  const Dims& indices = context.dims(1);
  context.set_dims(indices);
  const Dims& data = context.dims(0);
  context.require(data.size() == indices.size(), "the data {} and the indices {} differ in rank", data,
                  indices);
  const std::size_t axis = gather_axis(context.node(), data.size());
  for (std::size_t other = 0; other < data.size(); ++other) {
    if (other == axis || !data[other].is_constant() || !indices[other].is_constant()) continue;
    context.require(indices[other].value() <= data[other].value(),
                    "the indices {} are larger than the data {} on axis {}", indices, data, other);
  }
}

/// The shape of what the index tuples address in the data, which they do after `batch_rank` shared axes.
/// Nothing if the length of a tuple is not known yet.
std::optional<Dims> addressed_dims(const ShapeContext& context, std::size_t batch_rank) {
  require_index_type(context, "indices", 1);
  const Dims& data = context.dims(0);
  const Dims& indices = context.dims(1);
  context.require(!data.empty() && !indices.empty(), "neither the data nor the indices can be a scalar");
  context.require(batch_rank < std::min(data.size(), indices.size()),
                  "'batch_dims' is {}, but must be below the ranks of {} and {}", batch_rank, data, indices);
  if (!indices.back().is_constant()) return std::nullopt;

  const auto length = static_cast<std::size_t>(indices.back().value());
  context.require(length <= data.size() - batch_rank,
                  "index tuples of length {} are too long for the data {}", length, data);
  Dims dims =
      join({std::span(indices).first(indices.size() - 1), std::span(data).subspan(batch_rank + length)});
  for (std::size_t axis = 0; axis < batch_rank; ++axis) {
    context.require(may_equal(data[axis], indices[axis]),
                    "the data {} and the indices {} differ on batch axis {}", data, indices, axis);
    dims[axis] = merge(data[axis], indices[axis]);
  }
  return dims;
}

void gather_nd_rule(ShapeContext& context) {
  context.output().dims = addressed_dims(context, gather_batch_rank(context.node()));
}

void scatter_nd_rule(ShapeContext& context) {
  const bool is_mean = scatter_reduction(context.node()) == ScatterReduction::Mean;
  context.require(!is_mean || context.dtype(0) != DataType::Bool, "bool data has no mean");
  require_type(context, "updates", 2, context.dtype(0));
  context.set_dims(context.dims(0));
  const std::optional<Dims> addressed = addressed_dims(context, 0);
  context.require(!addressed || std::ranges::equal(*addressed, context.dims(2), may_equal),
                  "the updates have the shape {}, but the indices address {}", context.dims(2),
                  addressed.value_or(Dims()));
}

void trilu_rule(ShapeContext& context) {
  require_type(context, "k", 1, DataType::Int64);
  require_one_element(context, "k", 1);
  const Dims& dims = context.dims(0);
  context.require(dims.size() >= 2, "the input must have at least two axes, but has the shape {}", dims);
  context.set_dims(dims);
}

void non_zero_rule(ShapeContext& context) {
  context.output().dtype = DataType::Int64;
  const std::optional<Dims>& dims = context.input(0).dims;
  context.set_dims({dims ? Dim(std::ssize(*dims)) : Dim::unknown(), Dim::unknown()});
}

}  // namespace

std::size_t gather_axis(const Node& node, std::size_t rank) {
  return ShapeContext::axis(node.attributes.get_int("axis", 0), rank);
}

std::size_t gather_batch_rank(const Node& node) {
  const std::int64_t rank = node.attributes.get_int("batch_dims", 0);
  if (rank < 0) fail(ErrorCode::InvalidModel, "'batch_dims' cannot be negative, but is {}", rank);
  return static_cast<std::size_t>(rank);
}

ScatterReduction scatter_reduction(const Node& node) {
  const std::string_view name = node.attributes.get_string("reduction", "none");
  if (name == "none") return ScatterReduction::None;
  if (name == "add") return ScatterReduction::Add;
  if (name == "mul") return ScatterReduction::Mul;
  if (name == "max") return ScatterReduction::Max;
  if (name == "min") return ScatterReduction::Min;
  if (name == "mean") return ScatterReduction::Mean;
  fail(ErrorCode::InvalidModel, "the reduction {} is none of 'none', 'add', 'mul', 'max', 'min' and 'mean'",
       quote(name));
}

void add_indexing_operators(OperatorTable& table) {
  table.add({.type = "Gather", .rule = gather_rule, .inputs = {2}, .attributes = "axis"});
  table.add({.type = "GatherElements",
             .since = 11,
             .rule = gather_elements_rule,
             .inputs = {2},
             .attributes = "axis"});
  table.add({.type = "GatherND", .since = 11, .rule = gather_nd_rule, .inputs = {2}});
  table.add(
      {.type = "GatherND", .since = 12, .rule = gather_nd_rule, .inputs = {2}, .attributes = "batch_dims"});
  table.add({.type = "ScatterND", .since = 11, .rule = scatter_nd_rule, .inputs = {3}});
  table.add(
      {.type = "ScatterND", .since = 16, .rule = scatter_nd_rule, .inputs = {3}, .attributes = "reduction"});
  table.add({.type = "Trilu", .since = 14, .rule = trilu_rule, .inputs = {1, 2}, .attributes = "upper"});
  table.add({.type = "NonZero", .since = 9, .rule = non_zero_rule});
}

}  // namespace ferrule::detail
