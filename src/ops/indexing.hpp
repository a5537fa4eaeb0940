#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The axis of a Gather or a GatherElements, counted from the front. It is checked.
std::size_t gather_axis(const Node& node, std::size_t rank);

/// How many leading axes the data and the indices of a GatherND share.
std::size_t gather_batch_rank(const Node& node);

/// How a scatter combines an update with the element that it lands on.
enum class ScatterReduction : std::uint8_t { None, Add, Mul, Max, Min, Mean };

/// It is checked.
ScatterReduction scatter_reduction(const Node& node);

}  // namespace ferrule::detail
