// The operators whose codes lie in streams of bits: Pack, Unpack and DequantizePacked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ir/graph.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

/// Of Pack and Unpack. A group of codes is stored as the number that has them as its digits.
struct PackParams {
  std::size_t axis = 0;
  std::int64_t radix = 2;
  std::int64_t group_size = 1;
  /// The bits that a group takes; fewer than 64.
  int group_bits = 1;
};

PackParams pack_params(const Node& node, std::size_t rank);

/// A format of DequantizePacked, which is a sequence of blocks that decode by themselves.
struct BlockFormat {
  std::string_view name;
  std::int64_t elements;
  std::int64_t bytes;
};

const BlockFormat& block_format(const Node& node);

void add_packing_operators(OperatorTable& table);

}  // namespace ferrule::detail
