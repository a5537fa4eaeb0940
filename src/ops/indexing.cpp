// Operators that select elements by their positions, or find those positions.
#include "ops/indexing.hpp"

#include <algorithm>

#include "ops/arguments.hpp"
#include "ops/contents.hpp"
#include "ops/expansion.hpp"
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

/// Requires each index to stand in for one coordinate of an element of the data.
void require_element_indices(const ShapeContext& context) {
  require_index_type(context, "indices", 1);
  const Dims& indices = context.dims(1);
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

void gather_elements_rule(ShapeContext& context) {
  context.output().dims = context.input(1).dims;
  require_element_indices(context);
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

/// What all scatters share.
void scatter_rule(ShapeContext& context) {
  const bool is_mean = scatter_reduction(context.node()) == ScatterReduction::Mean;
  context.require(!is_mean || context.dtype(0) != DataType::Bool, "bool data has no mean");
  require_type(context, "updates", 2, context.dtype(0));
  context.set_dims(context.dims(0));
}

void scatter_elements_rule(ShapeContext& context) {
  scatter_rule(context);
  require_element_indices(context);
  context.require(std::ranges::equal(context.dims(1), context.dims(2), may_equal),
                  "the indices {} and the updates {} differ in shape", context.dims(1), context.dims(2));
}

void scatter_nd_rule(ShapeContext& context) {
  scatter_rule(context);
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

void compress_rule(ShapeContext& context) {
  require_type(context, "condition", 1, DataType::Bool);
  const std::optional<Dims>& condition = context.input(1).dims;
  context.require(!condition || condition->size() == 1, "'condition' must be a vector, but is {}",
                  context.input(1));
  context.output().dims = dims_of_some_slices(context);
}

void expand_compress(Expansion& e) {
  const Term chosen = e.input(1).op("NonZero").squeeze({0});
  const Term data = e.attributes().has("axis") ? e.input(0) : e.input(0).reshape({-1});
  e.set_output(data.op("Gather", {chosen}, e.attributes()));
}

void one_hot_rule(ShapeContext& context) {
  context.output().dtype = context.dtype(2);
  for (const DataType type : {context.dtype(0), context.dtype(1)}) {
    context.require(type == DataType::Undefined || is_integer(type) || is_floating_point(type),
                    "'indices' and 'depth' must be numbers, not {}", type);
  }
  context.require(context.dtype(2) == DataType::Undefined || bit_width(context.dtype(2)) % 8 == 0,
                  "'values' cannot be {}", context.dtype(2));
  require_one_element(context, "depth", 1);
  const std::optional<Dims>& values = context.input(2).dims;
  context.require(!values || may_equal(product(*values), 2), "'values' must be two values, but is {}",
                  context.input(2));

  Dims dims = context.dims(0);
  const std::size_t axis = one_hot_axis(context.node(), dims.size() + 1);
  dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(axis), Dim::unknown());
  context.set_dims(dims);
  // The expansion converts any other type.
  if (context.dtype(1) != DataType::Int64) return;
  dims[axis] = context.contents(1)[0];
  require_sizes(context, "depth", {dims[axis]});
  context.set_dims(std::move(dims));
}

/// The same operator on int64 indices and depth, which are all that a kernel needs to take.
void expand_one_hot(Expansion& e) {
  e.require(e.input(0).dtype() != DataType::Int64 || e.input(1).dtype() != DataType::Int64,
            "the node would expand to itself");
  NodeSpec spec = spec_of(e.node());
  for (const std::size_t i : {0U, 1U}) {
    Term number = e.input(i);
    // The upper half of uint64 would wrap to negative numbers.
    if (number.dtype() == DataType::UInt64) {
      number = number.op("Min", {e.constant(Tensor::from(std::vector<std::uint64_t>{INT64_MAX}, {}))});
    }
    spec.inputs[i] = number.cast(DataType::Int64).edge();
  }
  spec.inputs[2] = e.input(2).edge();
  e.set_output(e.add(std::move(spec), 1).front());
}

void reverse_sequence_rule(ShapeContext& context) {
  const std::size_t batch_axis = 1 - sequence_time_axis(context.node());
  require_type(context, "sequence_lens", 1, DataType::Int64);
  const Dims& dims = context.dims(0);
  context.require(dims.size() >= 2, "the input must have at least two axes, but has the shape {}", dims);
  context.set_dims(dims);
  const Dims& lengths = context.dims(1);
  context.require(lengths.size() == 1 && may_equal(lengths[0], dims[batch_axis]),
                  "'sequence_lens' has the shape {}, but the batch has {} sequences", lengths,
                  dims[batch_axis]);
}

void add_scatters(OperatorTable& table) {
  const auto add = [&](std::string_view type, std::int64_t since, ShapeRule rule,
                       std::string_view attributes) {
    table.add({.type = type, .since = since, .rule = rule, .inputs = {3}, .attributes = attributes});
  };
  add("Scatter", 9, scatter_elements_rule, "axis");
  add("ScatterElements", 11, scatter_elements_rule, "axis");
  add("ScatterElements", 16, scatter_elements_rule, "axis reduction");
  add("ScatterND", 11, scatter_nd_rule, "");
  add("ScatterND", 16, scatter_nd_rule, "reduction");
}

}  // namespace

Dims dims_of_some_slices(const ShapeContext& context) {
  if (!context.attributes().has("axis")) return {Dim::unknown()};
  Dims dims = context.dims(0);
  dims[gather_axis(context.node(), dims.size())] = Dim::unknown();
  return dims;
}

std::size_t one_hot_axis(const Node& node, std::size_t output_rank) {
  return ShapeContext::axis(node.attributes.get_int("axis", -1), output_rank);
}

std::size_t sequence_time_axis(const Node& node) {
  const std::int64_t time = node.attributes.get_int("time_axis", 0);
  const std::int64_t batch = node.attributes.get_int("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time) {
    fail(ErrorCode::InvalidModel,
         "'time_axis' is {} and 'batch_axis' is {}, but one must be 0 and the other 1", time, batch);
  }
  return static_cast<std::size_t>(time);
}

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
  add_scatters(table);
  table.add({.type = "Compress",
             .since = 9,
             .rule = compress_rule,
             .inputs = {2},
             .attributes = "axis",
             .expand = expand_compress});
  table.add({.type = "OneHot",
             .since = 9,
             .rule = one_hot_rule,
             .inputs = {3},
             .attributes = "axis",
             .reads_values = inputs_at(1),
             .expand = expand_one_hot});
  table.add({.type = "ReverseSequence",
             .since = 10,
             .rule = reverse_sequence_rule,
             .inputs = {2},
             .attributes = "batch_axis time_axis"});
  table.add({.type = "Trilu", .since = 14, .rule = trilu_rule, .inputs = {1, 2}, .attributes = "upper"});
  table.add({.type = "NonZero", .since = 9, .rule = non_zero_rule});
}

}  // namespace ferrule::detail
