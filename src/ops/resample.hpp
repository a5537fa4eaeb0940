// Operators that put an image on another grid. Resize has a header of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/shape_context.hpp"

namespace ferrule::detail {

enum class Interpolation : std::uint8_t { Nearest, Linear, Cubic };

struct GridSampleParams {
  enum class Padding : std::uint8_t { Zeros, Border, Reflection };

  Interpolation mode = Interpolation::Linear;
  Padding padding = Padding::Zeros;
  bool align_corners = false;
};

GridSampleParams grid_sample_params(const Node& node);

/// For DepthToSpace and SpaceToDepth.
struct BlockParams {
  std::int64_t size = 1;
  /// Whether the pixels of a block are adjacent channels of the deep tensor, which the standard calls CRD.
  bool is_block_innermost = false;
};

BlockParams block_params(const Node& node);

/// The attribute `axes`, counted from the front, or all axes if the node lacks it.
std::vector<std::size_t> listed_or_all_axes(const Node& node, std::size_t rank);

/// Requires the first input to be of a type that this mode can sample.
void require_interpolable(const ShapeContext& context, Interpolation mode);
/// Requires an input to be of a floating-point type, unless its type is not known yet.
void require_real_input(const ShapeContext& context, std::string_view name, std::size_t index);
/// The sizes of an input that must have this rank. `layout` names its axes for the message.
const Dims& dims_in_layout(const ShapeContext& context, std::string_view name, std::size_t index,
                           std::size_t rank, std::string_view layout);

}  // namespace ferrule::detail
