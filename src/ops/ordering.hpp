#pragma once

#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The axis of a TopK, counted from the front. It is checked.
std::size_t top_k_axis(const Node& node, std::size_t rank);

}  // namespace ferrule::detail
