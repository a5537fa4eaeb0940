#include "runtime/boundary.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::detail {
namespace {

/// Makes `bound` view the elements of `given`, without their owner.
void point_at(Tensor& bound, const Tensor& given) {
  if (bound.device() != given.device()) bound = placeholder_on(given.device());
  if (!has_type(bound, given.dtype(), given.shape()))
    TensorAccess::set_type(bound, given.dtype(), given.shape());
  TensorAccess::set_data(bound, given.bytes());
}

/// Makes `kept` a tensor in that memory with the type of `model`, unless it is one.
void fit(Tensor& kept, const Tensor& model, const Memory& memory) {
  if (kept.device() != memory.id() || !has_type(kept, model.dtype(), model.shape()))
    kept = memory.allocate(model.dtype(), model.shape());
}

}  // namespace

Boundary::Boundary(const Program& program, Frame& frame)
    : program_(program), frame_(frame), downloaded_(program.inputs.size()), staged_(program.outputs.size()) {}

MemoryId Boundary::find_memory(DeviceId device) const {
  if (device.type.is_host_accessible()) return kHostMemory;
  const auto found = std::ranges::find(program_.memories, device, &Memory::id);
  if (found == program_.memories.end())
    fail(ErrorCode::InvalidArgument, "no step of the session runs on {}", device);
  return static_cast<MemoryId>(found - program_.memories.begin());
}

void Boundary::await_caller(std::span<const Value* const> values) const {
  for (const Memory& memory : std::span(program_.memories).subspan(1)) {
    const auto is_there = [&](const Value* value) {
      return value != nullptr && value->is_tensor() && value->tensor().device() == memory.id();
    };
    if (std::ranges::any_of(values, is_there))
      memory.with_device([](Device& device) { device.await_caller(); });
  }
}

void Boundary::bind_inputs(std::span<const Value* const> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SlotId slot = program_.inputs[i];
    if (inputs[i] != nullptr && !inputs[i]->is_tensor()) {
      frame_.value(slot) = *inputs[i];
      continue;
    }
    const Tensor& given = inputs[i] != nullptr ? inputs[i]->tensor() : program_.slots[slot].constant.value();
    if (can_bind(slot, memory_of(given.device()))) {
      point_at(frame_.tensor(slot), given);
    } else {
      download_input(i, given);
    }
  }
}

void Boundary::download_input(std::size_t index, const Tensor& given) {
  Tensor& copy = downloaded_[index];
  fit(copy, given, program_.memories[kHostMemory]);
  copy_now(given, copy);
  normalize_bools(copy);
  point_at(frame_.tensor(program_.inputs[index]), copy);
}

void Boundary::bind_output(SlotId slot, const Tensor& target) {
  Tensor& result = frame_.tensor(slot);
  if (result.device() != target.device()) return point_at(result, target);
  TensorAccess::set_data(result, target.bytes());
}

void Boundary::stage_output(SlotId slot, MemoryId memory) {
  Tensor& staged = staged_[program_.slots[slot].index];
  fit(staged, frame_.tensor(slot), program_.memories[can_bind(slot, memory) ? memory : kHostMemory]);
  bind_output(slot, staged);
}

void Boundary::copy_output(SlotId slot, Tensor target) const { copy_now(frame_.tensor(slot), target); }

void Boundary::copy_now(const Tensor& from, Tensor& to) const {
  const MemoryId memory = std::max(memory_of(from.device()), memory_of(to.device()));
  if (memory == kHostMemory) return copy_elements(from, to);
  program_.memories[memory].with_device([&](Device& device) {
    enqueue_copy(device, from, to);
    device.synchronize();
  });
}

void Boundary::release() {
  for (const SlotId slot : program_.outputs) {
    if (program_.slots[slot].storage == Storage::Dynamic) frame_.value(slot) = {};
  }
  for (const SlotId slot : program_.inputs) {
    if (!frame_.value(slot).is_tensor()) frame_.value(slot) = {};
  }
}

}  // namespace ferrule::detail
