#pragma once

#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// A node that stands for a region. Its only subgraph is the region's graph, whose inputs and outputs are in
/// the order of its own.
inline bool is_region(const Node& node) { return node.is("Region", kFerruleDomain); }

/// Merges the nodes of each region provider in a placed graph, and in the subgraphs of other providers'
/// nodes, into few regions, without making a cycle. An engine is a region by itself. A graph with a fault
/// never runs, and stays as it is.
void merge_regions(Graph& graph, const ProviderSet& providers);

}  // namespace ferrule::detail
