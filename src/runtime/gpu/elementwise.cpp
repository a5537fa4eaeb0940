#include "runtime/gpu/elementwise.hpp"

#include <algorithm>

#include "ops/normalization.hpp"

namespace ferrule::detail::gpu {

void write_elementwise(Plan& plan) {
  std::vector<Operand> operands;
  for (std::size_t i = 0; i < plan.context().input_count(); ++i) {
    if (plan.input(i)) operands.push_back(plan.input_operand(i));
  }
  plan.elementwise(operands, operations_of(plan.node()).value(), plan.result_operand());
}

void write_batch_norm(Plan& plan) {
  using enum ElementFunction;
  Ints per_channel(std::max<std::size_t>(plan.shape(0).rank(), 2) - 1, 1);
  per_channel[0] = plan.shape(1)[0];
  std::vector<Operand> operands = {plan.input_operand(0)};
  for (const std::size_t input : {3, 4, 1, 2})
    operands.push_back({plan.input(input), plan.dtype(input), per_channel});
  plan.elementwise(operands,
                   {{Sub}, {DivideByRoot, false, batch_norm_params(plan.node()).epsilon}, {Mul}, {Add}},
                   plan.result_operand());
}

}  // namespace ferrule::detail::gpu
