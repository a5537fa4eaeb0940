#include "ops/pool.hpp"

#include <algorithm>
#include <cmath>

#include "ops/arguments.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

/// The dims of the first input once a window has gone over it.
Dims windowed_dims(const ShapeContext& context, const Window& window) {
  const bool channels_last = is_channels_last(context.node());
  ImageDims image = ImageDims::of(context.dims(0), channels_last);
  context.require(image.spatial.size() == window.axes.size(),
                  "kernel_shape has {} entries for {} spatial dimensions", window.axes.size(),
                  image.spatial.size());
  for (std::size_t axis = 0; axis < image.spatial.size(); ++axis) {
    image.spatial[axis] = window.output_size(axis, image.spatial[axis]);
  }
  return image.dims(channels_last);
}

void pool_rule(ShapeContext& context) {
  if (context.output_count() > 1) context.output(1).dtype = DataType::Int64;
  const Dims dims = windowed_dims(context, pool_params(context.node()).window);
  for (std::size_t i = 0; i < context.output_count(); ++i) context.output(i).dims = dims;
}

void global_pool_rule(ShapeContext& context) {
  ImageDims image = ImageDims::of(context.dims(0), false);
  std::ranges::fill(image.spatial, 1);
  context.set_dims(image.dims(false));
}

template <ShapeRule kRule>
void norm_pool_rule(ShapeContext& context) {
  pool_norm_order(context.node());
  kRule(context);
}

void max_unpool_rule(ShapeContext& context) {
  require_type(context, "I", 1, DataType::Int64);
  require_type(context, "output_shape", 2, DataType::Int64);
  const Attributes& attributes = context.attributes();
  Window window = transposed_window_params(attributes, attributes.required<Ints>("kernel_shape"));
  // A given shape takes the place of the pads.
  if (context.has_input(2)) window.padding = Padding::SameUpper;
  Dims dims = windowed_dims(context, window);
  if (const std::optional<Dims> given = optional_list(context, "output_shape", 2)) {
    require_sizes(context, "output_shape", *given);
    context.require(
        given->size() == dims.size() && may_equal((*given)[0], dims[0]) && may_equal((*given)[1], dims[1]),
        "'output_shape' is {}, but must have the rank, the batch and the channels of {}", *given,
        context.dims(0));
    std::copy(given->begin() + 2, given->end(), dims.begin() + 2);
  }
  context.set_dims(dims);
  const Dims& input = context.dims(0);
  context.require(std::ranges::equal(input, context.dims(1), may_equal),
                  "the indices must have the shape {} of the values", input);
  context.require(!product(dims).is(0) || may_equal(product(input), 0),
                  "an output of {} has no room for the values", dims);
}

void lrn_rule(ShapeContext& context) {
  lrn_params(context.node());
  context.require(context.dims(0).size() >= 2, "the input needs a batch and channels");
  context.set_dims(context.dims(0));
}

}  // namespace

PoolParams pool_params(const Node& node) {
  const std::int64_t order = node.attributes.get_int("storage_order", 0);
  if (order != 0 && order != 1)
    fail(ErrorCode::InvalidModel, "storage_order is {}, but must be 0 or 1", order);
  return {window_params(node.attributes, node.attributes.required<Ints>("kernel_shape")),
          node.attributes.get_flag("count_include_pad"), order == 1};
}

double pool_norm_order(const Node& node) {
  const double p = node.opset < 2 ? static_cast<double>(node.attributes.get_float("p", 2))
                                  : static_cast<double>(node.attributes.get_int("p", 2));
  if (!std::isfinite(p) || p <= 0) fail(ErrorCode::InvalidModel, "p is {}, but must be a positive number", p);
  return p;
}

LrnParams lrn_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  const auto size = attributes.required<std::int64_t>("size");
  if (size < 1) fail(ErrorCode::InvalidModel, "size is {}, but must be positive", size);
  return {size, attributes.get_float("alpha", 1e-4F), attributes.get_float("beta", 0.75F),
          attributes.get_float("bias", 1)};
}

void add_pool_operators(OperatorTable& table) {
  constexpr std::string_view kMax = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";
  constexpr std::string_view kAverage =
      "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides";
  constexpr std::string_view kLrn = "alpha beta bias size";
  table.add({.type = "MaxPool", .rule = pool_rule, .outputs = {1, 2}, .attributes = kMax});
  table.add({.type = "AveragePool", .rule = pool_rule, .attributes = kAverage});
  table.add({.type = "GlobalAveragePool", .rule = global_pool_rule});
  table.add({.type = "GlobalMaxPool", .rule = global_pool_rule});
  table.add({.type = "LpPool",
             .rule = norm_pool_rule<pool_rule>,
             .attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides"});
  table.add({.type = "GlobalLpPool", .rule = norm_pool_rule<global_pool_rule>, .attributes = "p"});
  table.add({.type = "MaxUnpool",
             .since = 9,
             .rule = max_unpool_rule,
             .inputs = {2, 3},
             .attributes = "kernel_shape pads strides",
             .reads_values = inputs_at(2)});
  table.add({.type = "LRN", .rule = lrn_rule, .attributes = kLrn});
  table.add({.type = "ChannelsLastLRN", .rule = lrn_rule, .attributes = kLrn, .domain = kFerruleDomain});
  table.add({.type = "ChannelsLastMaxPool", .rule = pool_rule, .attributes = kMax, .domain = kFerruleDomain});
  table.add({.type = "ChannelsLastAveragePool",
             .rule = pool_rule,
             .attributes = kAverage,
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
