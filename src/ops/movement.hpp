#pragma once

#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Transpose's permutation for an input of `rank`: output axis `i` is input axis `result[i]`. It is checked.
Ints transpose_permutation(const Node& node, std::size_t rank);

}  // namespace ferrule::detail
