#pragma once

#include <vector>

#include "ferrule/report.hpp"
#include "runtime/router.hpp"

namespace ferrule::detail {

/// Gives every node, those of subgraphs too, to the provider that the router names. A node that only computes
/// shapes goes to a region provider that reads it, or else to the host. If no provider takes some nodes, the
/// `Unsupported` error lists all of them.
std::vector<NodePlacement> place_nodes(Graph& graph, Router& router);

}  // namespace ferrule::detail
