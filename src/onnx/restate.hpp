// A graph's nodes each keep their opset, and a file has one for each domain.
#pragma once

#include <cstdint>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The node, without its captures and subgraphs, as `opset` of its domain says the same. Constants that this
/// takes are added to `scratch`. It is an `Unsupported` error if that opset cannot say it, or if no file may
/// hold the node.
NodeSpec restate(const Node& node, std::int64_t opset, Graph& scratch);

}  // namespace ferrule::detail
