// A Gather from a table of small integer codes, with one scale and zero point for each block of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/graph.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

struct GatherBlockParams {
  std::size_t gather_axis;
  std::size_t quantize_axis;
  std::int64_t block_size;
  /// Of one code: 2, 4 or 8.
  int bits;
  /// The codes in one element of the table, the first in its lowest bits. If there are several, the blocks
  /// lie along the last axis, and each row of zero points is packed likewise and filled up to whole elements.
  std::int64_t codes_per_element;
};

/// `type` and `rank` are the table's.
GatherBlockParams gather_block_params(const Node& node, DataType type, std::size_t rank);

void add_gather_block_quantized(OperatorTable& table);

}  // namespace ferrule::detail
