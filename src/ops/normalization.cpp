#include "ops/normalization.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

void softmax_rule(ShapeContext& context) {
  softmax_params(context.node(), context.dims(0).size());
  context.set_dims(context.dims(0));
}

void layer_norm_rule(ShapeContext& context) {
  context.require_same_dtype(0, 3);
  const auto statistics_type = data_type_from_onnx(context.attributes().get_int("stash_type", 1));
  context.require(statistics_type.has_value(), "stash_type is not an element type");
  for (std::size_t i = 1; i < context.output_count(); ++i) context.output(i).dtype = *statistics_type;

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

void batch_norm_rule(ShapeContext& context) {
  const Dims& dims = context.dims(0);
  context.require(!dims.empty(), "the input needs a batch dimension");
  context.set_dims(dims);
  if (!batch_norm_params(context.node()).is_inference) return;
  const Dim channels = dims.size() > 1 ? dims[1] : 1;
  for (std::size_t i = 1; i < context.input_count(); ++i) {
    context.require(context.dims(i).size() == 1 && may_equal(context.dims(i)[0], channels),
                    "input {} must have the shape [{}]", i, channels);
  }
}

}  // namespace

SoftmaxParams softmax_params(const Node& node, std::size_t rank) {
  if (node.opset < 13) return {ShapeContext::axis(node.attributes.get_int("axis", 1), rank), rank};
  const std::size_t axis = ShapeContext::axis(node.attributes.get_int("axis", -1), rank);
  return {axis, axis + 1};
}

LayerNormParams layer_norm_params(const Node& node, std::size_t rank) {
  return {ShapeContext::axis(node.attributes.get_int("axis", -1), rank),
          node.attributes.get_float("epsilon", kDefaultEpsilon)};
}

BatchNormParams batch_norm_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  return {attributes.get_float("epsilon", kDefaultEpsilon), node.outputs.size() == 1 &&
                                                                !attributes.get_flag("training_mode") &&
                                                                attributes.get_flag("spatial", true)};
}

void add_normalization_operators(OperatorTable& table) {
  table.add({.type = "Softmax", .rule = softmax_rule, .attributes = "axis"});
  table.add({.type = "LogSoftmax", .rule = softmax_rule, .attributes = "axis"});
  table.add({.type = "LayerNormalization",
             .since = 17,
             .rule = layer_norm_rule,
             .inputs = {2, 3},
             .outputs = {1, 3},
             .attributes = "axis epsilon stash_type"});
  table.add({.type = "BatchNormalization",
             .since = 7,
             .rule = batch_norm_rule,
             .inputs = {5},
             .outputs = {1, 5},
             .attributes = "epsilon momentum spatial training_mode"});
}

}  // namespace ferrule::detail
