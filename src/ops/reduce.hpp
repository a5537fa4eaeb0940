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

struct ArgReduceParams {
  std::size_t axis = 0;
  bool keep_dims = true;
  /// Which of several equal extremes is named.
  bool select_last = false;
};

/// For ArgMax and ArgMin.
ArgReduceParams arg_reduce_params(const Node& node, std::size_t rank);

struct CumulativeParams {
  std::size_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
};

/// For CumSum and CumProd, `axis` is the value of the second input; out of range, it is an `InvalidArgument`
/// error. For LogCumSumExp, whose axis is an attribute, it is null.
CumulativeParams cumulative_params(const Node& node, std::size_t rank, const Tensor* axis);

}  // namespace ferrule::detail
