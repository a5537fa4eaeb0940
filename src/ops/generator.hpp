#pragma once

#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The element type that the attribute `dtype` names, or `fallback` if there is none. It is checked.
DataType generated_type(const Node& node, DataType fallback);

/// `count` neighbouring axes.
struct AxisRange {
  std::size_t first = 0;
  std::size_t count = 0;
};

/// The axes whose sizes a Shape node gives for an input of `rank`.
AxisRange shape_axes(const Node& node, std::size_t rank);

/// The one element that a ConstantOfShape repeats. It is checked.
Tensor constant_of_shape_value(const Node& node);

/// The type in which a Range of float16 or bfloat16 computes: float32 or float64. It is checked.
DataType range_stash_type(const Node& node);

}  // namespace ferrule::detail
