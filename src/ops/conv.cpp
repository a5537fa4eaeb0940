#include "ops/conv.hpp"

#include <algorithm>

#include "ops/epilogue.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void conv_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  const bool channels_last = is_channels_last(context.node());
  const Dims& filter = context.dims(1);
  // The weights tell the rank even where the input does not.
  const Dims unranked(filter.size(), Dim::unknown());
  const Dims& input = context.input(0).dims ? context.dims(0) : unranked;
  context.require(input.size() == filter.size(), "the input and the weights differ in rank");
  ImageDims image = ImageDims::of(input, channels_last);

  const std::optional<Shape> weights = context.input(1).static_shape();
  if (weights) {
    const ConvParams params = conv_params(context.node(), *weights);
    context.require(may_equal(image.channels, filter[1] * params.groups),
                    "the input has {} channels, but the weights take {}", image.channels,
                    filter[1] * params.groups);
    for (std::size_t axis = 0; axis < image.spatial.size(); ++axis) {
      image.spatial[axis] = params.window.output_size(axis, image.spatial[axis]);
      context.require(params.window.padding != Padding::Explicit || !image.spatial[axis].is(0),
                      "the input is smaller than the kernel, even with its padding");
    }
  } else {
    std::ranges::fill(image.spatial, Dim::unknown());
  }
  image.channels = filter[0];
  Dims result = image.dims(channels_last);
  context.count_products(result, product(std::span(filter).subspan(1)));
  finish_epilogue_rule(context, std::move(result), filter[0]);
}

}  // namespace

ConvParams conv_params(const Node& node, const Shape& weights) {
  if (weights.rank() < 3) fail(ErrorCode::InvalidModel, "the weights need at least three dimensions");
  const auto kernel = std::span(weights).subspan(2);
  const Ints declared = node.attributes.get_ints("kernel_shape");
  if (!declared.empty() && !std::ranges::equal(declared, kernel)) {
    fail(ErrorCode::InvalidModel, "kernel_shape is [{}], but the weights are {}", fmt::join(declared, ","),
         weights);
  }
  const std::int64_t groups = node.attributes.get_int("group", 1);
  if (groups < 1 || weights[0] % groups != 0) {
    fail(ErrorCode::InvalidModel, "{} output channels cannot form {} groups", weights[0], groups);
  }
  return {window_params(node.attributes, kernel), groups};
}

void add_conv_operators(OperatorTable& table) {
  table.add({.type = "Conv",
             .rule = conv_rule,
             .inputs = {2, 3},
             .attributes = "auto_pad dilations group kernel_shape pads strides"});
  table.add({.type = "FusedConv",
             .rule = conv_rule,
             .inputs = {2, 4},
             .attributes = "auto_pad dilations group kernel_shape pads strides "
                           "activation activation_alpha activation_beta residual_last",
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
