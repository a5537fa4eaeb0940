// The inputs of products, attention and reductions as strided tensors.
#pragma once

#include <bitset>

#include "ops/attention.hpp"
#include "runtime/gpu/plan.hpp"

namespace ferrule::detail::gpu {

/// Of MatMul and Gemm.
struct MatMulOperands {
  /// The result's: the batch's axes, the rows and the columns. The strides are for this rank.
  Shape sizes;
  std::int64_t depth = 0;
  Strided x;
  Strided weights;
  /// Gemm's C.
  Strided addend;
};

MatMulOperands matmul_operands(const Plan& plan);

/// In the order of their logical axes, with a stride of 0 where they broadcast.
struct AttentionOperands {
  explicit AttentionOperands(const Plan& plan);

  AttentionParams params;
  std::size_t rank;
  Strided q;
  Strided k;
  Strided v;
  Strided mask;
  Strided result;
  std::int64_t depth = 0;
  std::int64_t keys = 0;
  Shape result_shape;
  Shape scores_shape;
  /// A mask may broadcast one query or one key to many, so the product can be smaller than the scores.
  Shape product_shape;
};

/// Of a reduction or a global pool.
std::bitset<kMaxRank> reduced_axes(const Plan& plan);
/// The axes of `shape` that are among `chosen`, merged, with their strides in several tensors.
Axes chosen_axes(Shape shape, std::bitset<kMaxRank> chosen, std::span<const Ints> strides);

}  // namespace ferrule::detail::gpu
