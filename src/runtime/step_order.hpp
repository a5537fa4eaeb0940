#pragma once

#include <vector>

#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// Sorts a graph with transfers so that the host waits for its devices as seldom as it can. The steps come in
/// rounds of host work, uploads, device work and downloads, and each is in the earliest round that it can be.
/// The uploads of the graph's inputs are first.
std::vector<Node*> order_in_rounds(const Graph& graph, const ProviderSet& providers);

}  // namespace ferrule::detail
