#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Where a value's elements lie among those of an earlier, dense one.
struct StridedView {
  Edge* source = nullptr;
  Dim offset = 0;
  Dims sizes{};
  Dims strides{};
};

/// Follows a value back through reshapes, transposes, splits and the picking of one slice, to the nearest
/// value that `is_source` accepts. Nothing if there is none, or if strides cannot express the way.
std::optional<StridedView> view_of(Edge* edge, FunctionRef<bool(const Edge&)> is_source,
                                   const WeightResolver& weights);

}  // namespace ferrule::detail
