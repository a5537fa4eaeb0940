// Between the graph's nodes and answers, and their public forms.
#pragma once

#include "ferrule/extend/provider.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail {

/// For a node on tensors.
NodeInfo to_node_info(const Node& node);
/// Adds such a node, whose inputs and outputs become the graph's. It is not inferred yet.
Node& add_node(Graph& graph, const NodeInfo& info);

NodeSupport to_node_support(const Support& support);
Support to_support(const NodeSupport& support);

}  // namespace ferrule::detail
