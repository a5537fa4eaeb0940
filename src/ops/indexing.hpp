#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/shape_context.hpp"

namespace ferrule::detail {

/// The axis of a gather or a scatter, counted from the front. It is checked.
std::size_t gather_axis(const Node& node, std::size_t rank);

/// How many leading axes the data and the indices of a GatherND share.
std::size_t gather_batch_rank(const Node& node);

/// For a rule: the shape of an unknown number of the first input's slices along the attribute `axis`, or of
/// its elements if there is no such attribute.
Dims dims_of_some_slices(const ShapeContext& context);

/// The axis that a OneHot adds. It is checked.
std::size_t one_hot_axis(const Node& node, std::size_t output_rank);

/// The axis along which a ReverseSequence reverses: 0 or 1, the other being the batch. It is checked.
std::size_t sequence_time_axis(const Node& node);

/// How a scatter combines an update with the element that it lands on.
enum class ScatterReduction : std::uint8_t { None, Add, Mul, Max, Min, Mean };

/// It is checked.
ScatterReduction scatter_reduction(const Node& node);

}  // namespace ferrule::detail
