// MatMulNBits, the product of [..., K] with a matrix that is quantized in blocks along K, and LinearNBits,
// which is Ferrule's form of it with an epilogue.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The deprecated `g_idx` of MatMulNBits.
inline constexpr std::size_t kGroupIndexInput = 4;

struct MatMulNBitsParams {
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  std::int64_t bits = 4;
  std::int64_t block_size = 0;
  /// Whether the left operand may be rounded to 8 bits, block by block.
  bool allows_bytes = false;
  /// Whether it is a LinearNBits.
  bool has_epilogue = false;
  // The places of the inputs that follow the two operands.
  std::size_t scales = 2;
  std::size_t zero_points = 3;
  std::size_t bias = 5;
};

MatMulNBitsParams matmul_nbits_params(const Node& node);

/// The LinearNBits that does the work of a MatMulNBits without `g_idx`.
NodeSpec linear_nbits_spec(const Node& node);

}  // namespace ferrule::detail
