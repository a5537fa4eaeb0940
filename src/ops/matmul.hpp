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

/// The dims of a product by the rules of `numpy.matmul`.
Dims matmul_dims(Dims a, Dims b);

}  // namespace ferrule::detail
