#include "providers/cuda/movement.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "ops/float_constants.hpp"
#include "ops/generator.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/permutation.hpp"
#include "providers/cuda/kernels.hpp"

namespace ferrule::detail::cuda {
namespace {

// With a shorter side, most of a tile's threads would idle.
constexpr std::int64_t kSmallestTiledSide = 8;
constexpr Index kTileThreads = 256;

/// Makes the units as wide as the contiguous innermost axis allows, and returns their bytes.
std::int64_t widen_units(Axes& axes, std::int64_t width, std::int64_t offsets) {
  Axis& inner = axes.back();
  if (inner.strides[0] != 1 || inner.strides[1] != 1) return width;
  const auto outer = std::span(axes).first(axes.size() - 1);
  std::int64_t bits = offsets | inner.size * width;
  for (const Axis& axis : outer) bits |= axis.strides[0] * width | axis.strides[1] * width;
  const std::int64_t elements = unit_dividing(bits) / width;
  inner.size /= elements;
  for (Axis& axis : outer) axis.strides = {axis.strides[0] / elements, axis.strides[1] / elements};
  return elements * width;
}

std::optional<TiledCopy> as_tiles(Axes axes) {
  const Axis rows = axes.back();
  axes.pop_back();
  const auto found = std::ranges::find(axes, 1, [](const Axis& axis) { return axis.strides[0]; });
  if (found == axes.end() || rows.strides[1] != 1 || rows.strides[0] == 0 ||
      std::min(rows.size, found->size) < kSmallestTiledSide)
    return std::nullopt;
  const Axis columns = std::exchange(*found, {});
  TiledCopy args;
  args.batch = walk_of<2>(axes);
  args.rows = to_index(rows.size);
  args.columns = to_index(columns.size);
  args.row_tiles = divisor_of(ceil_div(rows.size, std::int64_t{kTile}));
  args.column_tiles = divisor_of(ceil_div(columns.size, std::int64_t{kTile}));
  args.source_row_stride = to_index(rows.strides[0]);
  args.result_column_stride = to_index(columns.strides[1]);
  args.grid = {to_index(count_of(axes) * args.row_tiles.value * args.column_tiles.value), kTileThreads};
  return args;
}

void copy_to_output(Plan& plan, const Strided& from) {
  plan_copy(plan, plan.dtype(), plan.result().shape(), from, plan.output());
}

void write_view(Plan& plan) { copy_to_output(plan, {plan.input(0), dense_strides(plan.result().shape())}); }

void write_transpose(Plan& plan) {
  const Ints perm = transpose_permutation(plan.node(), plan.shape(0).rank());
  copy_to_output(plan, {plan.input(0), permuted(dense_strides(plan.shape(0)), perm)});
}

void write_expand(Plan& plan) {
  copy_to_output(plan, {plan.input(0), broadcast_strides(plan.shape(0), plan.result().shape().rank())});
}

void write_slice(Plan& plan) {
  const auto ranges =
      slice_ranges(plan.node(), plan.shape(0), {plan.value(1), plan.value(2), plan.value(3), plan.value(4)});
  Strided from{plan.input(0), dense_strides(plan.shape(0))};
  for (std::size_t axis = 0; axis < from.strides.size(); ++axis) {
    from.place = from.place.plus(ranges[axis].start * from.strides[axis] * width_of(plan.dtype()));
    from.strides[axis] *= ranges[axis].step;
  }
  copy_to_output(plan, from);
}

void write_concat(Plan& plan) {
  const std::size_t axis = concat_axis(plan.node(), plan.shape(0).rank());
  Strided to{plan.output(), dense_strides(plan.result().shape())};
  for (std::size_t i = 0; i < plan.context().input_count(); ++i) {
    plan_copy(plan, plan.dtype(), plan.shape(i), {plan.input(i), dense_strides(plan.shape(i))}, to);
    to.place = to.place.plus(plan.shape(i)[axis] * to.strides[axis] * width_of(plan.dtype()));
  }
}

void write_split(Plan& plan) {
  const std::size_t axis = split_axis(plan.node(), plan.shape(0).rank());
  Strided from{plan.input(0), dense_strides(plan.shape(0))};
  for (std::size_t i = 0; i < plan.context().output_count(); ++i) {
    const Shape& part = plan.result(i).shape();
    plan_copy(plan, plan.dtype(), part, from, plan.output(i));
    from.place = from.place.plus(part[axis] * from.strides[axis] * width_of(plan.dtype()));
  }
}

/// A tiling is a wrapping pad at the end of each axis.
void write_tile(Plan& plan) {
  Pad args;
  args.border = Border::Wrap;
  plan_pad(plan, plan.dtype(), plan.shape(0), {plan.input(0), dense_strides(plan.shape(0))},
           Ints(plan.shape(0).rank()), plan.result().shape(), plan.output(), args);
}

void write_pad(Plan& plan) {
  const std::size_t rank = plan.shape(0).rank();
  const PadParams params = pad_params(plan.node(), rank, plan.value(1), plan.value(3));
  Shape sizes = plan.shape(0);
  Strided from{plan.input(0), dense_strides(sizes)};
  Ints before(params.before.begin(), params.before.begin() + static_cast<std::ptrdiff_t>(rank));
  for (std::size_t axis = 0; axis < rank && params.mode != PadMode::Constant; ++axis) {
    const std::int64_t removed = -std::min<std::int64_t>(before[axis], 0);
    from.place = from.place.plus(removed * from.strides[axis] * width_of(plan.dtype()));
    sizes[axis] -= removed - std::min<std::int64_t>(params.after[axis], 0);
    before[axis] += removed;
  }
  Pad args;
  // In the order of `PadMode`.
  args.border = std::array{Border::Constant, Border::Reflect, Border::Edge,
                           Border::Wrap}[static_cast<std::size_t>(params.mode)];
  if (params.value != 0) {
    const Tensor value = float_tensor({params.value}, plan.dtype(), {});
    std::memcpy(args.fill_bits, value.bytes(), value.byte_size());
  }
  plan_pad(plan, plan.dtype(), sizes, from, before, plan.result().shape(), plan.output(), args,
           plan.input(2));
}

std::optional<std::string> check_pad(const Node& node) {
  return node.attributes.has("value") ? check_floats(node) : std::nullopt;
}

void write_constant_of_shape(Plan& plan) {
  plan_fill(plan, constant_of_shape_value(plan.node()), plan.result().element_count(), plan.output());
}

void write_gather(Plan& plan) {
  plan_gather(plan, plan.dtype(), plan.shape(0), gather_axis(plan.node(), plan.shape(0).rank()),
              plan.input(0), plan.input(1), plan.dtype(1), plan.shape(1).element_count(), plan.output());
}

}  // namespace

void plan_copy(Plan& plan, DataType type, std::span<const std::int64_t> sizes, const Strided& from,
               const Strided& to) {
  Axes axes = merged_axes(sizes, std::array{from.strides, to.strides});
  if (count_of(axes) == 0) return;
  const auto unit =
      static_cast<Index>(widen_units(axes, width_of(type), from.place.offset | to.place.offset));
  if (std::optional<TiledCopy> tiled = as_tiles(axes)) {
    tiled->unit = unit;
    return plan.launch(*tiled, from.place, to.place);
  }
  plan.launch(Copy{{.grid = {to_index(count_of(axes))}, .unit = unit}, walk_of<2>(axes)}, from.place,
              to.place);
}

void plan_copy(Plan& plan, DataType type, const Shape& shape, const Strided& from, Place to) {
  plan_copy(plan, type, shape, from, {to, dense_strides(shape)});
}

void plan_pad(Plan& plan, DataType type, std::span<const std::int64_t> sizes, const Strided& from,
              const Ints& before, const Shape& shape, Place to, Pad args, Place fill) {
  require_few_axes(shape.rank());
  args.grid.items = to_index(shape.element_count());
  args.unit = static_cast<Index>(width_of(type));
  args.rank = static_cast<Index>(shape.rank());
  for (std::size_t a = 0; a < shape.rank(); ++a) {
    to_index(shape[a] + std::abs(before[a]));
    args.axes[shape.rank() - 1 - a] = {divisor_of(shape[a]), to_index(before[a]), to_index(sizes[a]),
                                       to_index(from.strides[a])};
  }
  plan.launch(args, [=, source = from.place](Pad& bound, const Addresses& at) {
    bound.source = at(source);
    bound.result = at(to);
    bound.fill = at(fill);
  });
}

void plan_fill(Plan& plan, const Tensor& element, std::int64_t count, Place to) {
  Pad args;
  args.grid.items = to_index(count);
  args.unit = static_cast<Index>(element.byte_size());
  std::memcpy(args.fill_bits, element.bytes(), element.byte_size());
  plan.launch(args, {}, to);
}

void plan_gather(Plan& plan, DataType type, const Shape& shape, std::size_t axis, Place from, Place indices,
                 DataType index_type, std::int64_t index_count, Place to) {
  const std::int64_t slice = shape.element_count(axis + 1, shape.rank()) * width_of(type);
  Gather args;
  args.unit = static_cast<Index>(unit_dividing(slice));
  args.inner = divisor_of(slice / args.unit);
  args.grid.items = to_index(shape.element_count(0, axis) * index_count * args.inner.value);
  args.index_type = element_of(index_type).value();
  args.index_count = divisor_of(index_count);
  args.size = to_index(shape[axis]);
  args.fault = plan.device().fault();
  plan.launch(args, [=](Gather& bound, const Addresses& at) {
    bound.source = at(from);
    bound.indices = at(indices);
    bound.result = at(to);
  });
}

void add_movement_kernels(Kernels& kernels) {
  for (const std::string_view type : {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})
    kernels.add(type, write_view, {});
  kernels.add("Transpose", write_transpose, {});
  kernels.add("Expand", write_expand, {});
  kernels.add("Slice", write_slice, {});
  kernels.add("Concat", write_concat, {});
  kernels.add("Split", write_split, {});
  kernels.add("Tile", write_tile, {});
  kernels.add("Pad", write_pad, check_pad);
  kernels.add("ConstantOfShape", write_constant_of_shape, {});
  kernels.add("Gather", write_gather, input_types({DataType::Int32, DataType::Int64}, 1));
}

}  // namespace ferrule::detail::cuda
