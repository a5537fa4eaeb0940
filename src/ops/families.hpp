// Questions about a node that go by its operator's family. The node must be understood.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Whether its work is to turn one element type into another, so that it means something else on wider
/// inputs.
bool is_conversion(const Node& node);

/// Whether it is ReduceSum or one of its kin.
bool is_reduction(const Node& node);

}  // namespace ferrule::detail
