#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Loop's inputs are the trip count, the condition, the carried values and the captures. Its body takes the
/// iteration's number in place of the first, and gives the condition, the carried values and those to stack.
inline constexpr std::size_t kLoopControls = 2;
std::size_t loop_carried_count(const Node& node);

/// Scan's inputs are states, scanned values and captures, and its outputs states and stacked values.
struct ScanParams {
  /// The form of opset 8: an input of lengths comes first, and every value has a batch axis in front.
  bool is_batched = false;
  std::size_t states = 0;
  /// One for each scanned input, and for each stacked output. Axes may be negative.
  Ints input_axes{};
  Ints input_is_reversed{};
  Ints output_axes{};
  Ints output_is_reversed{};

  std::size_t first_state() const { return is_batched ? 1 : 0; }
};

ScanParams scan_params(const Node& node);

/// Gives the inputs of a node's subgraphs their types, from those of the node's inputs, and infers them. The
/// types of carried values hold in every iteration.
void infer_subgraphs(const Node& node, const WeightResolver& weights);

}  // namespace ferrule::detail
