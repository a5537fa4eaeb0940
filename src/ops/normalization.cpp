#include "ops/normalization.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "ops/window.hpp"
#include "ops/working_type.hpp"

namespace ferrule::detail {
namespace {

float epsilon_of(const Node& node) { return node.attributes.get_float("epsilon", 1e-5F); }

void softmax_rule(ShapeContext& context) {
  softmax_params(context.node(), context.dims(0).size());
  context.set_dims(context.dims(0));
}

void lp_norm_rule(ShapeContext& context) {
  const std::int64_t order = context.attributes().get_int("p", 2);
  context.require(order == 1 || order == 2, "'p' must be 1 or 2, not {}", order);
  softmax_rule(context);
}

void set_layer_norm_dims(ShapeContext& context) {
  Dims dims = context.dims(0);
  context.set_dims(dims);
  const std::size_t axis = layer_norm_params(context.node(), dims.size()).axis;
  std::fill(dims.begin() + static_cast<std::ptrdiff_t>(axis), dims.end(), 1);
  for (std::size_t i = 1; i < context.output_count(); ++i) context.output(i).dims = dims;
  for (std::size_t i = 1; i < context.input_count(); ++i) {
    if (!context.has_input(i)) continue;
    context.require(
        std::ranges::equal(broadcast_dims(context.dims(0), context.dims(i)), context.dims(0), may_equal),
        "the scale and the bias must broadcast to the input's shape");
  }
}

void layer_norm_rule(ShapeContext& context) {
  context.require_same_dtype(0, 3);
  const DataType type = statistics_type(context.node());
  for (std::size_t i = 1; i < context.output_count(); ++i) context.output(i).dtype = type;
  set_layer_norm_dims(context);
}

void rms_norm_rule(ShapeContext& context) {
  statistics_type(context.node());
  context.output().dtype = context.dtype(1);
  set_layer_norm_dims(context);
}

void require_parameter_dims(const ShapeContext& context, const Dims& wanted) {
  for (std::size_t i = 1; i < context.input_count(); ++i) {
    context.require(std::ranges::equal(context.dims(i), wanted, may_equal), "input {} must have the shape {}",
                    i, wanted);
  }
}

void group_norm_rule(ShapeContext& context) {
  context.require_same_dtype(0, 3);
  statistics_type(context.node());
  const Dims& dims = context.dims(0);
  context.require(dims.size() >= 2, "the input needs a batch and a channel dimension");
  context.set_dims(dims);
  const Dim channels = is_channels_last(context.node()) ? dims.back() : dims[1];
  const GroupNormParams params = group_norm_params(context.node(), channels);
  context.require(may_equal(floor_div(channels, params.groups) * params.groups, channels),
                  "{} channels do not divide into {} groups", channels, params.groups);
  require_parameter_dims(context, {params.scales});
}

/// The same operator with its inputs, its statistics and its outputs all of one type.
void expand_in_one_type(Expansion& e) {
  const Node& node = e.node();
  const DataType type = statistics_type(node) == DataType::Float64
                            ? DataType::Float64
                            : working_float_type({e.input(0), e.input(1), e.input(2)});
  NodeSpec spec = spec_of(node);
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    if (const Term input = e.input(i)) spec.inputs[i] = input.cast(type).edge();
  }
  e.require(!e.added().empty() || statistics_type(node) != type, "it has only one type already");
  spec.attributes.set("stash_type", static_cast<std::int64_t>(type));
  const std::vector<Term> results = e.add(std::move(spec), node.outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (e.has_output(i)) e.set_output(results[i].cast(node.outputs[i]->type.dtype), i);
  }
}

bool gives_statistics(const Node& node) {
  return std::ranges::any_of(node.outputs | std::views::drop(1),
                             [](const Edge* output) { return output != nullptr; });
}

void batch_norm_rule(ShapeContext& context) {
  const BatchNormParams params = batch_norm_params(context.node());
  context.require(params.is_training || !gives_statistics(context.node()),
                  "it gives statistics only in training mode");
  context.require_same_dtype(3, 5);
  for (std::size_t i = 1; i < context.output_count(); ++i)
    context.output(i) = {.dtype = context.dtype(3), .dims = context.input(3).dims};
  const Dims& dims = context.dims(0);
  context.require(!dims.empty(), "the input needs a batch dimension");
  context.set_dims(dims);
  if (dims.size() == 1) return require_parameter_dims(context, {1});
  require_parameter_dims(context, Dims(dims.begin() + 1, params.is_spatial ? dims.begin() + 2 : dims.end()));
}

void expand_batch_norm(Expansion& e) {
  const BatchNormParams params = batch_norm_params(e.node());
  const Term input = e.input(0);
  const DataType type = working_float_type({input, e.input(1), e.input(2), e.input(3)});
  // [batch, features, positions], from any rank.
  const Term x =
      input.cast(type).unsqueeze({-1}).reshape(params.is_spatial ? Ints{0, 0, -1} : Ints{0, -1, 1});
  const auto parameter = [&](std::size_t index) {
    return e.input(index).cast(type).reshape_to({e.ints({1}), x.size(1), e.ints({1})});
  };
  const auto set_statistic = [&](Term value, std::size_t index) {
    if (e.has_output(index))
      e.set_output(value.reshape_to({e.input(3).shape()}).cast(e.input(3).dtype()), index);
  };
  const Term mean = params.is_training ? x.reduce("ReduceMean", {0, 2}) : parameter(3);
  const Term centered = x - mean;
  const Term variance =
      params.is_training ? (centered * centered).reduce("ReduceMean", {0, 2}) : parameter(4);
  const Term y = centered * (parameter(1) / (variance + params.epsilon).op("Sqrt")) + parameter(2);
  e.set_output(y.reshape_to({input.shape()}).cast(input.dtype()));
  if (!gives_statistics(e.node())) return;
  set_statistic(parameter(3) * params.momentum + mean * (1.0 - params.momentum), 1);
  set_statistic(parameter(4) * params.momentum + variance * (1.0 - params.momentum), 2);
  set_statistic(mean, 3);
  set_statistic(variance, 4);
}

void expand_mean_variance_norm(Expansion& e) {
  const Ints axes = e.attributes().get_ints("axes", {0, 2, 3});
  const auto mean = [&](Term value) {
    return axes.empty() ? value.op("ReduceMean") : value.reduce("ReduceMean", axes);
  };
  const Term x = e.input(0).cast(working_float_type({e.input(0)}));
  const Term centered = x - mean(x);
  const Term deviation = mean(centered * centered).op("Sqrt") + e.attributes().get_float("epsilon", 1e-9F);
  e.set_output((centered / deviation).cast(e.input(0).dtype()));
}

void add_batch_norm(OperatorTable& table, std::int64_t since, std::size_t outputs,
                    std::string_view attributes) {
  table.add({.type = "BatchNormalization",
             .since = since,
             .rule = batch_norm_rule,
             .inputs = {5},
             .outputs = {1, outputs},
             .attributes = attributes,
             .expand = expand_batch_norm});
}

void add_group_norms(OperatorTable& table) {
  table.add(
      {.type = "InstanceNormalization", .rule = group_norm_rule, .inputs = {3}, .attributes = "epsilon"});
  table.add({.type = "ChannelsLastGroupNorm",
             .rule = group_norm_rule,
             .inputs = {3},
             .attributes = "epsilon num_groups activation activation_alpha activation_beta",
             .domain = kFerruleDomain});
  table.add({.type = "GroupNormalization",
             .since = 18,
             .rule = group_norm_rule,
             .inputs = {3},
             .attributes = "epsilon num_groups"});
  table.add({.type = "GroupNormalization",
             .since = 21,
             .rule = group_norm_rule,
             .inputs = {3},
             .attributes = "epsilon num_groups stash_type",
             .expand = expand_in_one_type});
}

}  // namespace

SoftmaxParams softmax_params(const Node& node, std::size_t rank) {
  if (node.opset < 13 && !node.is("LpNormalization"))
    return {ShapeContext::axis(node.attributes.get_int("axis", 1), rank), rank};
  const std::size_t axis = ShapeContext::axis(node.attributes.get_int("axis", -1), rank);
  return {axis, axis + 1};
}

LayerNormParams layer_norm_params(const Node& node, std::size_t rank) {
  return {ShapeContext::axis(node.attributes.get_int("axis", -1), rank), epsilon_of(node)};
}

GroupNormParams group_norm_params(const Node& node, Dim channels) {
  if (node.is("InstanceNormalization")) return {channels, channels, epsilon_of(node)};
  const std::int64_t groups = node.attributes.required<std::int64_t>("num_groups");
  if (groups < 1) fail(ErrorCode::InvalidModel, "'num_groups' must be positive, not {}", groups);
  return {groups, node.opset < 21 ? groups : channels, epsilon_of(node)};
}

DataType statistics_type(const Node& node) {
  const std::int64_t number = node.attributes.get_int("stash_type", 1);
  const std::optional<DataType> type = data_type_from_onnx(number);
  if (!type || !is_floating_point(*type))
    fail(ErrorCode::InvalidModel, "'stash_type' is {}, which is not a floating-point type", number);
  return *type;
}

BatchNormParams batch_norm_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  const bool is_training = node.opset < 7    ? !attributes.get_flag("is_test")
                           : node.opset < 14 ? gives_statistics(node)
                                             : attributes.get_flag("training_mode");
  return {.epsilon = epsilon_of(node),
          .momentum = attributes.get_float("momentum", 0.9F),
          .is_training = is_training,
          // Before opset 7, stored statistics are always for each channel.
          .is_spatial = attributes.get_flag("spatial", true) || (node.opset < 7 && !is_training)};
}

void add_normalization_operators(OperatorTable& table) {
  for (const char* type : {"Softmax", "LogSoftmax", "Hardmax"})
    table.add({.type = type, .rule = softmax_rule, .attributes = "axis"});
  table.add({.type = "LpNormalization", .rule = lp_norm_rule, .attributes = "axis p"});
  table.add({.type = "LayerNormalization",
             .since = 17,
             .rule = layer_norm_rule,
             .inputs = {2, 3},
             .outputs = {1, 3},
             .attributes = "axis epsilon stash_type",
             .expand = expand_in_one_type});
  table.add({.type = "RMSNormalization",
             .since = 23,
             .rule = rms_norm_rule,
             .inputs = {2},
             .attributes = "axis epsilon stash_type",
             .expand = expand_in_one_type});
  add_group_norms(table);
  add_batch_norm(table, 6, 5, "epsilon is_test momentum spatial");
  add_batch_norm(table, 7, 5, "epsilon momentum spatial");
  add_batch_norm(table, 9, 5, "epsilon momentum");
  add_batch_norm(table, 14, 3, "epsilon momentum training_mode");
  table.add({.type = "MeanVarianceNormalization",
             .since = 9,
             .attributes = "axes",
             .expand = expand_mean_variance_norm});
  table.add({.type = "MeanVarianceNormalization",
             .since = 29,
             .attributes = "axes epsilon",
             .expand = expand_mean_variance_norm});
}

}  // namespace ferrule::detail
