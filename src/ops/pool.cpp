#include "ops/pool.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void pool_rule(ShapeContext& context) {
  if (context.output_count() > 1) context.output(1).dtype = DataType::Int64;
  const bool channels_last = is_channels_last(context.node());
  const Window window = pool_params(context.node()).window;
  ImageDims image = ImageDims::of(context.dims(0), channels_last);
  context.require(image.spatial.size() == window.axes.size(),
                  "kernel_shape has {} entries for {} spatial dimensions", window.axes.size(),
                  image.spatial.size());
  for (std::size_t axis = 0; axis < image.spatial.size(); ++axis) {
    image.spatial[axis] = window.output_size(axis, image.spatial[axis]);
  }
  for (std::size_t i = 0; i < context.output_count(); ++i) context.output(i).dims = image.dims(channels_last);
}

void global_pool_rule(ShapeContext& context) {
  ImageDims image = ImageDims::of(context.dims(0), false);
  std::ranges::fill(image.spatial, 1);
  context.set_dims(image.dims(false));
}

}  // namespace

PoolParams pool_params(const Node& node) {
  return {window_params(node.attributes, node.attributes.required<Ints>("kernel_shape")),
          node.attributes.get_flag("count_include_pad")};
}

void add_pool_operators(OperatorTable& table) {
  constexpr std::string_view kMax = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";
  constexpr std::string_view kAverage =
      "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides";
  table.add({.type = "MaxPool", .rule = pool_rule, .outputs = {1, 2}, .attributes = kMax});
  table.add({.type = "AveragePool", .rule = pool_rule, .attributes = kAverage});
  table.add({.type = "GlobalAveragePool", .rule = global_pool_rule});
  table.add({.type = "GlobalMaxPool", .rule = global_pool_rule});
  table.add({.type = "ChannelsLastMaxPool", .rule = pool_rule, .attributes = kMax, .domain = kFerruleDomain});
  table.add({.type = "ChannelsLastAveragePool",
             .rule = pool_rule,
             .attributes = kAverage,
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
