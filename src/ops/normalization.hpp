#pragma once

#include <cstddef>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Softmax, LogSoftmax, Hardmax and LpNormalization work over the axes from `first` to before `last`, as if
/// they were one.
struct SoftmaxParams {
  std::size_t first;
  std::size_t last;
};

SoftmaxParams softmax_params(const Node& node, std::size_t rank);

/// LayerNormalization and RMSNormalization work over the axes from `axis` on.
struct LayerNormParams {
  std::size_t axis;
  float epsilon;
};

LayerNormParams layer_norm_params(const Node& node, std::size_t rank);

/// InstanceNormalization is GroupNormalization with one channel in each group.
struct GroupNormParams {
  Dim groups;
  /// The length of the scale and the bias: the number of channels, or in opset 18 that of groups.
  Dim scales;
  float epsilon;
};

GroupNormParams group_norm_params(const Node& node, Dim channels);

/// The least precision that a normalization computes in, and the type of the statistics that it gives out.
DataType statistics_type(const Node& node);

struct BatchNormParams {
  float epsilon;
  float momentum;
  /// It normalizes by the batch's own statistics.
  bool is_training;
  /// The statistics are for each channel, and not for each position in it.
  bool is_spatial;

  bool is_plain() const { return is_spatial && !is_training; }
};

BatchNormParams batch_norm_params(const Node& node);

}  // namespace ferrule::detail
