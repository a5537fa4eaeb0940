#pragma once

#include <string>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The graph as text, one node a line in execution order, for tests and debugging.
std::string to_string(const Graph& graph);

}  // namespace ferrule::detail
