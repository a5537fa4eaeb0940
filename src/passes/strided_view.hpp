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

/// Follows an input back through reshapes, transposes, splits and the picking of one slice, to the nearest
/// value that `is_source` accepts. Nothing if there is none, if strides cannot express the way, or if
/// another provider has a node on it.
std::optional<StridedView> view_of(const Node& reader, std::size_t input,
                                   FunctionRef<bool(const Edge&)> is_source, const WeightResolver& weights);

}  // namespace ferrule::detail
