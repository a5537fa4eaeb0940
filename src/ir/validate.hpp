#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

enum class ViolationKind {
  DeadReference,  ///< A link to a removed node or edge, or to one of another graph.
  TwoProducers,   ///< An edge with more than one source.
  OneWayLink,     ///< A link without its counterpart.
  Cycle,
  NoSource,  ///< An output or a node's input that nothing provides.
  BadSubgraph,
};

struct Violation {
  ViolationKind kind;
  std::string message;
};

/// Every way in which the graph and its subgraphs are malformed, in linear time.
std::vector<Violation> validate(const Graph& graph);

}  // namespace ferrule::detail
