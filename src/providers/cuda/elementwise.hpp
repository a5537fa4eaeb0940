#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/elementwise.hpp"
#include "providers/cuda/plan.hpp"

namespace ferrule::detail::cuda {

/// A dense tensor.
struct Operand {
  Place place;
  DataType type;
  Shape shape;
};

inline Operand input_operand(const Plan& plan, std::size_t index) {
  return {plan.input(index), plan.dtype(index), plan.shape(index)};
}

inline Operand result_operand(const Plan& plan) {
  return {plan.output(), plan.result().dtype(), plan.result().shape()};
}

using Operations = std::vector<Operation>;

/// Takes the first operand through the operations. All operands broadcast to the result.
void plan_elementwise(Plan& plan, std::span<const Operand> operands, const Operations& operations,
                      const Operand& result);

Operation operation_of(const Activation& activation);
/// What an elementwise node or a chain does to its first input, with each of the others used once, in order.
/// Nothing if there is no such list.
std::optional<Operations> operations_of(const Node& node);
/// Those of an ElementwiseChain.
Attributes to_attributes(const Operations& operations);

}  // namespace ferrule::detail::cuda
