#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// By node id, the graph's own nodes that only compute shapes: they follow from shapes and constants, and
/// their results are small or serve a shape rule. They belong on the host, which needs those results.
std::vector<bool> find_shape_nodes(const Graph& graph);

/// Whether every result is known to be no longer than a list of sizes.
bool has_small_outputs(const Node& node);

}  // namespace ferrule::detail
