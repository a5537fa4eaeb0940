#include "ops/conv.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "ops/arguments.hpp"
#include "ops/epilogue.hpp"
#include "ops/integer_layers.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void slide_window(const ShapeContext& context, const Window& window, ImageDims& image) {
  for (std::size_t axis = 0; axis < image.spatial.size(); ++axis) {
    image.spatial[axis] = window.output_size(axis, image.spatial[axis]);
    context.require(window.transposition || window.padding != Padding::Explicit || !image.spatial[axis].is(0),
                    "the input is smaller than the kernel, even with its padding");
  }
}

/// Checks the input against the weights, counts the products, and gives the result's sizes.
ImageDims convolved(ShapeContext& context) {
  const bool transposed = is_transposed_conv(context.node());
  const Dims& filter = context.dims(1);
  // The weights tell the rank even where the input does not.
  const Dims unranked(filter.size(), Dim::unknown());
  const Dims& input = context.input(0).dims ? context.dims(0) : unranked;
  context.require(input.size() == filter.size(), "the input and the weights differ in rank");
  ImageDims image = ImageDims::of(input, is_channels_last(context.node()));

  if (const std::optional<Shape> weights = context.input(1).static_shape()) {
    const ConvParams params = conv_params(context.node(), *weights);
    context.require(may_equal(image.channels, params.input_channels),
                    "the input has {} channels, but the weights take {}", image.channels,
                    params.input_channels);
    slide_window(context, params.window, image);
    image.channels = params.output_channels;
  } else {
    std::ranges::fill(image.spatial, Dim::unknown());
    image.channels = transposed ? Dim::unknown() : filter[0];
  }
  context.count_products(transposed ? input : image.dims(false), product(std::span(filter).subspan(1)));
  return image;
}

void layer_rule(ShapeContext& context) {
  const ImageDims image = convolved(context);
  finish_epilogue_rule(context, image.dims(is_channels_last(context.node())), image.channels);
}

void conv_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  layer_rule(context);
}

void integer_conv_rule(ShapeContext& context) {
  context.output().dtype = integer_layer_type(context);
  layer_rule(context);
}

void require_dims(const ShapeContext& context, std::string_view name, std::size_t index, const Dims& dims) {
  if (!context.has_input(index) || !context.input(index).dims) return;
  context.require(std::ranges::equal(context.dims(index), dims, may_equal),
                  "the {} must have the shape {}, not {}", name, dims, context.dims(index));
}

/// The block is made from convolutions that were checked, so only what a run can change is checked here.
void depthwise_block_rule(ShapeContext& context) {
  const ConvParams params = conv_params(context.node(), context.input(1).static_shape().value());
  const bool expands = context.has_input(kExpansionWeights);
  const Dim channels = expands ? context.dims(kExpansionWeights)[1] : params.input_channels;
  ImageDims image = ImageDims::of(context.dims(0), true);
  context.require(may_equal(image.channels, channels), "the input has {} channels, but the weights take {}",
                  image.channels, channels);
  image.channels = params.input_channels;
  require_dims(context, "bias", kExpansionBias, {image.channels});
  require_dims(context, "bias", kDepthwiseBias, {image.channels});
  if (expands) {
    context.require(std::ranges::none_of(image.spatial, [](Dim size) { return size.is(0); }),
                    "the input is smaller than the kernel, even with its padding");
    context.count_products(image.dims(true), channels);
  }
  slide_window(context, params.window, image);
  context.count_products(image.dims(true), product(std::span(context.dims(1)).subspan(1)));
  if (context.has_input(kProjectionWeights)) {
    image.channels = context.dims(kProjectionWeights)[0];
    context.count_products(image.dims(true), params.output_channels);
  }
  finish_epilogue_rule(context, image.dims(true), image.channels);
}

void concat_conv_rule(ShapeContext& context) {
  Dims dims = context.dims(0);
  for (std::size_t input = kFurtherParts; input < context.input_count(); ++input) {
    const Dims& part = context.dims(input);
    context.require(
        part.size() == dims.size() && std::equal(dims.begin(), dims.end() - 1, part.begin(), may_equal),
        "the concatenated images differ in size: {} and {}", context.dims(0), part);
    dims.back() = dims.back() + part.back();
  }
  const Dim channels = std::exchange(dims.back(), context.dims(1)[0]);
  context.require(may_equal(channels, context.dims(1)[1]),
                  "the input has {} channels, but the weights take {}", channels, context.dims(1)[1]);
  context.count_products(dims, channels);
  finish_epilogue_rule(context, dims, dims.back());
}

void deform_conv_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  ImageDims image = convolved(context);
  context.set_dims(image.dims(false));
  require_dims(context, "bias", kDeformBias, {image.channels});

  const std::int64_t groups = offset_groups(context.node());
  const Dim channels = context.dims(0)[1];
  context.require(!channels.is_constant() || channels.value() % groups == 0,
                  "{} input channels cannot form {} offset groups", channels, groups);
  image.channels = product(std::span(context.dims(1)).subspan(2)) * groups;
  require_dims(context, "mask", kDeformMask, image.dims(false));
  image.channels = image.channels * std::ssize(image.spatial);
  require_dims(context, "offsets", kDeformOffsets, image.dims(false));
}

void col2im_rule(ShapeContext& context) {
  require_type(context, "image_shape", 1, DataType::Int64);
  require_type(context, "block_shape", 2, DataType::Int64);
  ImageDims image{Dim::unknown(), Dim::unknown(), required_list(context, "image_shape", 1)};
  require_sizes(context, "image_shape", image.spatial);
  context.set_dims(image.dims(false));

  const Dims block = required_list(context, "block_shape", 2);
  context.require(!block.empty() && block.size() == image.spatial.size(),
                  "'image_shape' has {} entries and 'block_shape' {}, but each axis needs one of each",
                  image.spatial.size(), block.size());
  const Dims& input = context.dims(0);
  context.require(input.size() == 3, "the input must have three dimensions, not {}", input.size());
  const Window window = window_params(context.attributes(), context.ints(2));
  Dim blocks = 1;
  for (std::size_t axis = 0; axis < block.size(); ++axis)
    blocks = blocks * window.output_size(axis, image.spatial[axis]);
  context.require(may_equal(input[2], blocks), "the image has room for {} blocks, but the input has {}",
                  blocks, input[2]);
  const Dim block_size = product(block);
  image.batch = input[0];
  image.channels = floor_div(input[1], block_size);
  context.require(may_equal(image.channels * block_size, input[1]),
                  "{} rows are no whole number of blocks of {}", input[1], block_size);
  context.set_dims(image.dims(false));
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
  const bool transposed = is_transposed_conv(node);
  const std::int64_t groups = node.attributes.get_int("group", 1);
  if (groups < 1 || weights[0] % groups != 0) {
    fail(ErrorCode::InvalidModel, "{} {} channels cannot form {} groups", weights[0],
         transposed ? "input" : "output", groups);
  }
  const std::int64_t grouped = checked_mul(weights[1], groups);
  if (transposed) return {transposed_window_params(node.attributes, kernel), groups, weights[0], grouped};
  return {window_params(node.attributes, kernel), groups, grouped, weights[0]};
}

std::int64_t offset_groups(const Node& node) {
  const std::int64_t groups = node.attributes.get_int("offset_group", 1);
  if (groups < 1) fail(ErrorCode::InvalidModel, "offset_group is {}, but must be positive", groups);
  return groups;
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
  table.add({.type = "IntegerConv",
             .rule = integer_conv_rule,
             .inputs = {2, kIntegerLayerInputs},
             .attributes = "auto_pad dilations group kernel_shape pads strides "
                           "activation activation_alpha activation_beta residual_last "
                           "output_dtype output_grid inner_step inner_grid residual_grid",
             .domain = kFerruleDomain});
  table.add({.type = "DepthwiseBlock",
             .rule = depthwise_block_rule,
             .inputs = {2, 8},
             .attributes =
                 "auto_pad dilations group kernel_shape pads strides "
                 "activation activation_alpha activation_beta residual_last "
                 "expansion expansion_alpha expansion_beta depthwise depthwise_alpha depthwise_beta",
             .domain = kFerruleDomain});
  table.add({.type = "ConcatConv",
             .rule = concat_conv_rule,
             .inputs = {kFurtherParts + 1, kVariadic, inputs_at(kBiasInput, kResidualInput)},
             .attributes = "activation activation_alpha activation_beta residual_last",
             .domain = kFerruleDomain});
  table.add({.type = "ConvTranspose",
             .rule = conv_rule,
             .inputs = {2, 3},
             .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides"});
  table.add({.type = "FusedConvTranspose",
             .rule = conv_rule,
             .inputs = {2, 3},
             .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides "
                           "activation activation_alpha activation_beta residual_last",
             .domain = kFerruleDomain});
  table.add({.type = "DeformConv",
             .since = 19,
             .rule = deform_conv_rule,
             .inputs = {3, 5},
             .attributes = "dilations group kernel_shape offset_group pads strides"});
  table.add({.type = "Col2Im",
             .since = 18,
             .rule = col2im_rule,
             .inputs = {3},
             .attributes = "dilations pads strides",
             .reads_values = inputs_at(1, 2)});
}

}  // namespace ferrule::detail
