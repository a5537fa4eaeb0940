#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// A copy whose inference makes its symbols in `symbols`. No node of it is placed, and no input has a
/// default.
std::unique_ptr<Graph> copy_graph(const Graph& graph, std::shared_ptr<SymbolTable> symbols);

/// A copy of some nodes as the graph of a `Region`, and the edges that its ends stand for.
struct RegionGraph {
  std::unique_ptr<Graph> graph;
  std::vector<Edge*> inputs;
  std::vector<Edge*> outputs;
};

/// `nodes` belong to `graph` and are sorted, and the copy of `nodes[i]` has the id `i`. The outputs are the
/// results that are read elsewhere, and all those of an engine or of a node that nothing reads. No weight's
/// elements are copied.
RegionGraph copy_region(const Graph& graph, std::span<const Node* const> nodes);

}  // namespace ferrule::detail
