#include "providers/cuda/plan.hpp"

#include <algorithm>

namespace ferrule::detail::cuda {

Plan::Plan(CudaDevice& device, KernelContext* context) : gpu::Plan(device, context) {
  if (context == nullptr) return;
  for (const Value* value : context->input_values())
    to_index(value != nullptr ? value->tensor().element_count() : 0);
  for (const Value* value : context->output_values())
    to_index(value != nullptr ? value->tensor().element_count() : 0);
}

Choice Plan::choice_for(double multiply_adds) const {
  // Below this, any kernel is done in the time that launching it takes.
  constexpr double kWorthTiming = 1 << 20;
  const bool is_fixed = std::ranges::all_of(
      node().inputs, [](const Edge* input) { return input == nullptr || input->type.static_shape(); });
  return is_fixed && multiply_adds >= kWorthTiming ? Choice::Timed : Choice::Estimated;
}

std::optional<std::string> check_floats(const Node& node) {
  static const KernelCheck kCheck = input_types({DataType::Float32, DataType::Float16});
  return kCheck(node);
}

}  // namespace ferrule::detail::cuda
