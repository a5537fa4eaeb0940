#pragma once

#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Softmax and LogSoftmax work over the axes from `first` to before `last`, as if they were one.
struct SoftmaxParams {
  std::size_t first;
  std::size_t last;
};

SoftmaxParams softmax_params(const Node& node, std::size_t rank);

/// LayerNormalization works over the axes from `axis` on.
struct LayerNormParams {
  std::size_t axis;
  float epsilon;
};

LayerNormParams layer_norm_params(const Node& node, std::size_t rank);

struct BatchNormParams {
  float epsilon;
  /// False for the forms that use the batch's own statistics, or statistics for each position.
  bool is_inference;
};

BatchNormParams batch_norm_params(const Node& node);

}  // namespace ferrule::detail
