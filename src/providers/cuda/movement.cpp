#include "runtime/gpu/movement.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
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

std::optional<std::string> check_movement(const Node& node) {
  if (node.is("Gather")) return input_types({DataType::Int32, DataType::Int64}, 1)(node);
  return node.is("Pad") && node.attributes.has("value") ? check_floats(node) : std::nullopt;
}

}  // namespace

void Plan::copy(DataType type, const Shape& sizes, const Strided& from, const Strided& to) {
  Axes axes = merged_axes(sizes, std::array{from.strides, to.strides});
  if (count_of(axes) == 0) return;
  const auto unit =
      static_cast<Index>(widen_units(axes, width_of(type), from.place.offset | to.place.offset));
  if (std::optional<TiledCopy> tiled = as_tiles(axes)) {
    tiled->unit = unit;
    return launch(*tiled, from.place, to.place);
  }
  launch(Copy{{.grid = {to_index(count_of(axes))}, .unit = unit}, walk_of<2>(axes)}, from.place, to.place);
}

void Plan::pad(const PaddedCopy& padding) {
  const Shape& sizes = padding.to.shape;
  require_few_axes(sizes.rank());
  Pad args;
  args.grid.items = to_index(sizes.element_count());
  args.unit = static_cast<Index>(width_of(padding.to.type));
  args.rank = static_cast<Index>(sizes.rank());
  // In the order of `PadMode`.
  args.border = std::array{Border::Constant, Border::Reflect, Border::Edge,
                           Border::Wrap}[static_cast<std::size_t>(padding.mode)];
  if (padding.constant) std::memcpy(args.fill_bits, padding.constant->bytes(), padding.constant->byte_size());
  for (std::size_t a = 0; a < sizes.rank(); ++a) {
    to_index(sizes[a] + std::abs(padding.before[a]));
    args.axes[sizes.rank() - 1 - a] = {divisor_of(sizes[a]), to_index(padding.before[a]),
                                       to_index(padding.sizes[a]), to_index(padding.from.strides[a])};
  }
  launch(args, [from = padding.from.place, to = padding.to.place, constant = padding.fill](
                   Pad& bound, const Addresses& at) {
    bound.source = at(from);
    bound.result = at(to);
    bound.fill = at(constant);
  });
}

void Plan::fill(const Tensor& element, std::int64_t count, Place to) {
  Pad args;
  args.grid.items = to_index(count);
  args.unit = static_cast<Index>(element.byte_size());
  std::memcpy(args.fill_bits, element.bytes(), element.byte_size());
  launch(args, {}, to);
}

void Plan::gather(const Operand& from, std::size_t axis, const Operand& indices, Place to) {
  const std::int64_t slice = from.shape.element_count(axis + 1, from.shape.rank()) * width_of(from.type);
  const std::int64_t index_count = indices.shape.element_count();
  Gather args;
  args.unit = static_cast<Index>(unit_dividing(slice));
  args.inner = divisor_of(slice / args.unit);
  args.grid.items = to_index(from.shape.element_count(0, axis) * index_count * args.inner.value);
  args.index_type = element_of(indices.type).value();
  args.index_count = divisor_of(index_count);
  args.size = to_index(from.shape[axis]);
  args.fault = device().fault();
  launch(args, [source = from.place, positions = indices.place, to](Gather& bound, const Addresses& at) {
    bound.source = at(source);
    bound.indices = at(positions);
    bound.result = at(to);
  });
}

void add_movement_kernels(Kernels& kernels) {
  for (const auto& [type, write] : movement_kernels()) kernels.add(type, write, check_movement);
}

}  // namespace ferrule::detail::cuda
