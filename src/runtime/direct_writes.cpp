#include "runtime/direct_writes.hpp"

#include <algorithm>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "runtime/updating_kernel.hpp"

namespace ferrule::detail {
namespace {

/// For each slot, how often a step reads its elements.
std::vector<std::size_t> count_readings(const Program& program) {
  std::vector<std::size_t> readings(program.slots.size());
  for (const Step& step : program.steps) {
    if (step.node->op->has(kReadsShapeOnly)) continue;
    for (const SlotId input : step.inputs) {
      if (input != kNoSlot) ++readings[input];
    }
  }
  return readings;
}

/// The slot that the writer of `output` updates, or `kNoSlot`.
SlotId updated_slot(const Program& program, SlotId output) {
  const Step& step = program.steps[program.slots[output].first_step];
  const auto* kernel = dynamic_cast<const UpdatingKernel*>(step.kernel.get());
  if (kernel == nullptr) return kNoSlot;
  const auto position = std::ranges::find(step.outputs, output) - step.outputs.begin();
  const std::optional<std::size_t> input = kernel->updated_input(static_cast<std::size_t>(position));
  return input ? step.inputs[*input] : kNoSlot;
}

}  // namespace

DirectWrites::DirectWrites(const Program& program)
    : are_possible_(program.segments.empty() ||
                    program.segments.back().outputs.size() == program.outputs.size()) {
  const std::vector<std::size_t> readings = count_readings(program);
  for (const SlotId output : program.outputs) {
    std::optional<std::size_t>& updated = updated_inputs_.emplace_back();
    const SlotId slot = updated_slot(program, output);
    if (slot == kNoSlot || readings[slot] != 1) continue;
    if (const auto input = std::ranges::find(program.inputs, slot); input != program.inputs.end())
      updated = static_cast<std::size_t>(input - program.inputs.begin());
  }
}

bool DirectWrites::is_safe(std::size_t output, const Tensor& buffer,
                           std::span<const Value* const> inputs) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    if (!inputs[i]->is_tensor()) return false;
    const Tensor& input = inputs[i]->tensor();
    if (!overlap(input, buffer)) continue;
    if (updated_inputs_[output] != i || input.bytes() != buffer.bytes() || input.shape() != buffer.shape())
      return false;
  }
  return true;
}

}  // namespace ferrule::detail
