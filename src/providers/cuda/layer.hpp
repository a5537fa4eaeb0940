// What products and convolutions share: the library does as much of the epilogue as it can, and one
// elementwise launch does the rest.
#pragma once

#include "ops/epilogue.hpp"
#include "providers/cuda/plan.hpp"

namespace ferrule::detail::cuda {

class Layer {
 public:
  /// For a node with the inputs and attributes of `ops/epilogue.hpp`, whose sums have the shape `sums`.
  Layer(Plan& plan, const Shape& sums, const Operand& result);

  /// Where the sums go.
  Place sums() const { return sums_.place; }
  Place bias() const { return plan_.input(kBiasInput); }

  /// Plans the problem, whose sums must go to `sums()`, and then the rest of the epilogue.
  void finish(CudaDevice::Problem problem, double multiply_adds, Place x, Place weights);
  /// For sums of nothing.
  void finish_zeros();
  /// For a kernel of our own that adds the bias, and applies the activation that this returns.
  Operation own_activation() const;
  void finish_own();

 private:
  bool is_residual_first() const;
  void plan_rest(bool adds_bias, bool adds_residual, bool activates);

  Plan& plan_;
  EpilogueParams params_;
  Operand sums_;
  Operand result_;
};

void plan_routine(Plan& plan, std::shared_ptr<const Routine> routine, Place x, Place weights, Place result,
                  Place bias = {}, Place residual = {});

}  // namespace ferrule::detail::cuda
