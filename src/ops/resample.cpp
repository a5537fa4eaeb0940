#include "ops/resample.hpp"

#include "ops/arguments.hpp"
#include "ops/attribute_choice.hpp"
#include "ops/operators.hpp"
#include "ops/permutation.hpp"
#include "ops/resize.hpp"

namespace ferrule::detail {
namespace {

void grid_sample_rule(ShapeContext& context) {
  require_interpolable(context, grid_sample_params(context.node()).mode);
  require_real_input(context, "grid", 1);
  const Dims& x = context.dims(0);
  context.require(x.size() >= 3, "'X' must be [N,C,D1,...], but has the shape {}", x);
  const Dims& grid = dims_in_layout(context, "grid", 1, x.size(), "[N,D1,...,Dr,r]");
  context.require(may_equal(grid.back(), std::ssize(x) - 2),
                  "'grid' has {} coordinates for {} spatial dimensions", grid.back(), x.size() - 2);
  context.require(may_equal(x[0], grid[0]), "batch sizes differ: {} and {}", x[0], grid[0]);
  Dims dims{merge(x[0], grid[0]), x[1]};
  dims.insert(dims.end(), grid.begin() + 1, grid.end() - 1);
  context.set_dims(std::move(dims));
}

void affine_grid_rule(ShapeContext& context) {
  require_real_input(context, "theta", 0);
  require_type(context, "size", 1, DataType::Int64);
  const Dims size = required_list(context, "size", 1);
  context.require(size.size() == 4 || size.size() == 5, "'size' must be [N,C,H,W] or [N,C,D,H,W], not {}",
                  size);
  require_sizes(context, "size", size);
  const std::int64_t spatial_rank = std::ssize(size) - 2;
  const Dims& theta = dims_in_layout(context, "theta", 0, 3, "[N,2,3] or [N,3,4]");
  context.require(may_equal(theta[0], size[0]) && may_equal(theta[1], spatial_rank) &&
                      may_equal(theta[2], spatial_rank + 1),
                  "'theta' must be [{},{},{}] for this 'size', not {}", size[0], spatial_rank,
                  spatial_rank + 1, theta);
  Dims dims(size.begin() + 1, size.end());
  dims[0] = merge(theta[0], size[0]);
  dims.emplace_back(spatial_rank);
  context.set_dims(std::move(dims));
}

Dim divided(const ShapeContext& context, std::string_view name, Dim size, Dim divisor) {
  const Dim quotient = floor_div(size, divisor);
  context.require(may_equal(quotient * divisor, size), "the {}, {}, is not a multiple of {}", name, size,
                  divisor);
  return quotient;
}

void depth_to_space_rule(ShapeContext& context) {
  const Dim block = block_params(context.node()).size;
  const Dims& x = dims_in_layout(context, "input", 0, 4, "[N,C,H,W]");
  context.set_dims({x[0], divided(context, "depth", x[1], block * block), x[2] * block, x[3] * block});
}

void space_to_depth_rule(ShapeContext& context) {
  const Dim block = block_params(context.node()).size;
  const Dims& x = dims_in_layout(context, "input", 0, 4, "[N,C,H,W]");
  context.set_dims({x[0], x[1] * block * block, divided(context, "height", x[2], block),
                    divided(context, "width", x[3], block)});
}

void center_crop_pad_rule(ShapeContext& context) {
  Dims dims = context.dims(0);
  const std::vector<std::size_t> axes = listed_or_all_axes(context.node(), dims.size());
  const Dims sizes = required_list(context, "shape", 1);
  context.require(sizes.size() == axes.size(), "'shape' has {} sizes for {} axes", sizes.size(), axes.size());
  require_sizes(context, "shape", sizes);
  for (std::size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes[i];
  context.set_dims(std::move(dims));
}

}  // namespace

GridSampleParams grid_sample_params(const Node& node) {
  using enum Interpolation;
  using enum GridSampleParams::Padding;
  const bool is_planar = node.opset < 20;
  return {.mode = attribute_choice<Interpolation>(node.attributes, "mode",
                                                  {{is_planar ? "bilinear" : "linear", Linear},
                                                   {"nearest", Nearest},
                                                   {is_planar ? "bicubic" : "cubic", Cubic}}),
          .padding = attribute_choice<GridSampleParams::Padding>(
              node.attributes, "padding_mode",
              {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}}),
          .align_corners = node.attributes.get_flag("align_corners")};
}

BlockParams block_params(const Node& node) {
  const std::int64_t size = node.attributes.required<std::int64_t>("blocksize");
  if (size < 1) fail(ErrorCode::InvalidModel, "'blocksize' must be positive, not {}", size);
  return {size, attribute_choice<bool>(node.attributes, "mode", {{"DCR", false}, {"CRD", true}})};
}

std::vector<std::size_t> listed_or_all_axes(const Node& node, std::size_t rank) {
  const Ints axes = node.attributes.get_ints("axes");
  return distinct_axes(axes.empty() ? identity_permutation(rank) : axes, rank);
}

void require_interpolable(const ShapeContext& context, Interpolation mode) {
  context.require(mode == Interpolation::Nearest || context.dtype(0) != DataType::String,
                  "strings cannot be interpolated; use the mode 'nearest'");
}

void require_real_input(const ShapeContext& context, std::string_view name, std::size_t index) {
  const DataType type = context.dtype(index);
  context.require(is_floating_point(type) || type == DataType::Undefined,
                  "'{}' must be of a floating-point type, not {}", name, type);
}

const Dims& dims_in_layout(const ShapeContext& context, std::string_view name, std::size_t index,
                           std::size_t rank, std::string_view layout) {
  const Dims& dims = context.dims(index);
  context.require(dims.size() == rank, "'{}' must be {}, but has the shape {}", name, layout, dims);
  return dims;
}

void add_resample_operators(OperatorTable& table) {
  add_resize_operators(table);
  table.add({.type = "GridSample",
             .since = 16,
             .rule = grid_sample_rule,
             .inputs = {2},
             .attributes = "align_corners mode padding_mode"});
  table.add({.type = "AffineGrid",
             .since = 20,
             .rule = affine_grid_rule,
             .inputs = {2},
             .attributes = "align_corners",
             .reads_values = inputs_at(1)});
  table.add({.type = "DepthToSpace", .rule = depth_to_space_rule, .attributes = "blocksize"});
  table.add(
      {.type = "DepthToSpace", .since = 11, .rule = depth_to_space_rule, .attributes = "blocksize mode"});
  table.add({.type = "SpaceToDepth", .rule = space_to_depth_rule, .attributes = "blocksize"});
  table.add(
      {.type = "SpaceToDepth", .since = 28, .rule = space_to_depth_rule, .attributes = "blocksize mode"});
  table.add({.type = "CenterCropPad",
             .since = 18,
             .rule = center_crop_pad_rule,
             .inputs = {2},
             .attributes = "axes",
             .reads_values = inputs_at(1)});
}

}  // namespace ferrule::detail
