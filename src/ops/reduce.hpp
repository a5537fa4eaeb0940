#pragma once

#include <bitset>
#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

struct ReduceParams {
  /// The axes that are reduced. None are with `noop_with_empty_axes` and no axes.
  std::bitset<kMaxRank> axes;
  bool keep_dims = true;
};

/// For any version of any Reduce operator. `axes` is the value of the second input, or null if it is omitted.
ReduceParams reduce_params(const Node& node, std::size_t rank, const Tensor* axes);

}  // namespace ferrule::detail
