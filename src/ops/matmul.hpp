#pragma once

#include "ir/graph.hpp"

namespace ferrule::detail {

/// alpha * A' * B' + beta * C. MatMul has the defaults. Linear, Ferrule's product of [..., K] with one matrix
/// and an epilogue, has only `transpose_b`.
struct GemmParams {
  /// Swaps the last two axes, and leaves a vector as it is.
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1;
  float beta = 1;
};

GemmParams gemm_params(const Node& node);

/// Whether a node scales nothing, leaves its left operand as it is, and adds at most a vector of `columns`.
bool is_product_with_bias(const Node& node, std::int64_t columns);

/// The dims of a product by the rules of `numpy.matmul`.
Dims matmul_dims(Dims a, Dims b);

}  // namespace ferrule::detail
