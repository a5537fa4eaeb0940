#include "ops/reduce.hpp"

#include "ir/shape_context.hpp"
#include "ops/arguments.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

Dims reduced_dims(const Dims& dims, const ReduceParams& params) {
  Dims result;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (!params.axes[axis]) {
      result.push_back(dims[axis]);
    } else if (params.keep_dims) {
      result.emplace_back(1);
    }
  }
  return result;
}

void reduce_rule(ShapeContext& context) {
  const Dims& dims = context.dims(0);
  const Tensor* axes = nullptr;
  if (context.has_input(1)) {
    require_type(context, "axes", 1, DataType::Int64);
    // The rank is known even where the axes are not yet.
    if (context.attributes().get_flag("keepdims", true)) context.set_dims(Dims(dims.size(), Dim::unknown()));
    axes = &context.value(1);
  }
  context.set_dims(reduced_dims(dims, reduce_params(context.node(), dims.size(), axes)));
}

void arg_reduce_rule(ShapeContext& context) {
  context.output().dtype = DataType::Int64;
  const Dims& dims = context.dims(0);
  const ArgReduceParams params = arg_reduce_params(context.node(), dims.size());
  ReduceParams reduction{.axes = {}, .keep_dims = params.keep_dims};
  reduction.axes.set(params.axis);
  Dims result = reduced_dims(dims, reduction);
  const Dim count = product(result);
  context.require(!dims[params.axis].is(0) || may_equal(count, 0), "axis {} has no element to choose",
                  params.axis);
  context.set_dims(std::move(result));
}

void cumulative_rule(ShapeContext& context) {
  require_index_type(context, "axis", 1);
  require_one_element(context, "axis", 1);
  context.set_dims(context.dims(0));
}

void log_cum_sum_exp_rule(ShapeContext& context) {
  context.set_dims(context.dims(0));
  cumulative_params(context.node(), context.dims(0).size(), nullptr);
}

/// `axes_input_since` is the version that turned `axes` from an attribute into an input.
void add_reduction(OperatorTable& table, std::string_view type, std::int64_t axes_input_since) {
  table.add({.type = type, .rule = reduce_rule, .attributes = "axes keepdims"});
  table.add({.type = type,
             .since = axes_input_since,
             .rule = reduce_rule,
             .inputs = {1, 2},
             .attributes = "keepdims noop_with_empty_axes",
             .reads_values = inputs_at(1)});
}

}  // namespace

ReduceParams reduce_params(const Node& node, std::size_t rank, const Tensor* axes) {
  std::span<const std::int64_t> listed;
  if (axes != nullptr) {
    listed = axes->values<std::int64_t>();
  } else if (const Ints* attribute = node.attributes.find<Ints>("axes")) {
    listed = *attribute;
  }
  ReduceParams params{.axes = {}, .keep_dims = node.attributes.get_flag("keepdims", true)};
  for (const std::int64_t axis : listed) params.axes.set(ShapeContext::axis(axis, rank));
  if (listed.empty() && !node.attributes.get_flag("noop_with_empty_axes")) {
    for (std::size_t axis = 0; axis < rank; ++axis) params.axes.set(axis);
  }
  return params;
}

ArgReduceParams arg_reduce_params(const Node& node, std::size_t rank) {
  return {.axis = ShapeContext::axis(node.attributes.get_int("axis", 0), rank),
          .keep_dims = node.attributes.get_flag("keepdims", true),
          .select_last = node.attributes.get_flag("select_last_index")};
}

CumulativeParams cumulative_params(const Node& node, std::size_t rank, const Tensor* axis) {
  if (axis == nullptr) return {.axis = ShapeContext::axis(node.attributes.get_int("axis", 0), rank)};
  const std::int64_t value =
      axis->dtype() == DataType::Int32 ? *axis->data<std::int32_t>() : *axis->data<std::int64_t>();
  const auto limit = static_cast<std::int64_t>(rank);
  if (value < -limit || value >= limit) {
    fail(ErrorCode::InvalidArgument, "axis {} is out of range for {} dimensions", value, rank);
  }
  return {.axis = ShapeContext::axis(value, rank),
          .exclusive = node.attributes.get_flag("exclusive"),
          .reverse = node.attributes.get_flag("reverse")};
}

void add_reduce_operators(OperatorTable& table) {
  add_reduction(table, "ReduceSum", 13);
  for (const char* type : {"ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2",
                           "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"}) {
    add_reduction(table, type, 18);
  }
  for (const char* type : {"ArgMax", "ArgMin"}) {
    table.add({.type = type, .rule = arg_reduce_rule, .attributes = "axis keepdims select_last_index"});
  }
  for (const auto& [type, since] : {std::pair{"CumSum", 11}, std::pair{"CumProd", 26}}) {
    table.add({.type = type,
               .since = since,
               .rule = cumulative_rule,
               .inputs = {2},
               .attributes = "exclusive reverse"});
  }
  table.add({.type = "LogCumSumExp", .since = 29, .rule = log_cum_sum_exp_rule, .attributes = "axis"});
}

}  // namespace ferrule::detail
