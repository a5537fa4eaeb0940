#pragma once

#include <optional>

#include "ops/epilogue.hpp"
#include "providers/cpu/simd/microkernels.hpp"
#include "providers/cpu/strided_loop.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

UnaryFunction function_of(const Activation& activation);

/// Writes `x` broadcast to `shape`.
void expand(const float* x, const Shape& x_shape, const Shape& shape, float* y);

/// Where a convolution or a matrix product stores its sums, and what it does to them first. A residual that
/// turns out to broadcast does not fit an `Epilogue`, and is added in a pass of its own.
class FusedOutput {
 public:
  FusedOutput() = default;
  /// For `prepare`. `product` is the shape before the residual is added.
  FusedOutput(KernelContext& context, const Shape& product);

  float* target(const KernelContext& context) const;
  /// The bias is left to the caller.
  Epilogue epilogue(const KernelContext& context) const;
  /// To be called once the target is filled.
  void finish(const KernelContext& context, const Microkernels& simd) const;

 private:
  UnaryFunction activation_;
  bool residual_last_ = false;
  /// The place of the product in the scratch, if the residual broadcasts.
  std::optional<std::size_t> apart_;
  StridedLoop sum_loop_;
};

}  // namespace ferrule::detail::cpu
