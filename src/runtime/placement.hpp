#pragma once

#include <vector>

#include "ferrule/report.hpp"
#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// Gives every node, those of subgraphs too, to the first provider that accepts it. If none accepts some, the
/// `Unsupported` error lists all of them.
std::vector<NodePlacement> place_nodes(Graph& graph, const ProviderSet& providers);

}  // namespace ferrule::detail
