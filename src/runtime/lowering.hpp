#pragma once

#include "runtime/router.hpp"

namespace ferrule::detail {

/// Rewrites the nodes that the router finds no provider for, subgraphs included, into standard nodes that may
/// fare better: the same node on wider types between casts, or else its operator's expansion. Chains of
/// 16-bit float arithmetic are widened as a whole where their provider prefers that. Returns whether it
/// changed anything.
bool lower_declined_nodes(Graph& graph, Router& router, const WeightResolver& weights);

}  // namespace ferrule::detail
