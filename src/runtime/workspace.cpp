#include "runtime/workspace.hpp"

#include <algorithm>
#include <ranges>

#include "base/tensor_access.hpp"
#include "runtime/memory_plan.hpp"

namespace ferrule::detail {

Workspace::Workspace(const Program& program, Frame& frame, const StepGraph* graph)
    : program_(program), frame_(frame), graph_(graph), places_(program.slots.size()) {
  for (const Memory& memory : program.memories) {
    arenas_.emplace_back(memory);
    scratch_.emplace_back(1, MemoryBlock(memory));
  }
  for (std::size_t segment = 0; graph != nullptr && segment < program.segments.size(); ++segment) {
    while (scratch_[kHostMemory].size() < graph->chain_count(segment))
      scratch_[kHostMemory].emplace_back(program.memories[kHostMemory]);
  }
  for (const MemoryId memory : program.carry_buffers) carry_buffers_.emplace_back(program.memories[memory]);
  for (const Segment& segment : program.segments) {
    SegmentMemory& memory = segments_.emplace_back();
    memory.sizes.resize(arenas_.size());
    for (std::size_t step = segment.begin; step < segment.end; ++step) {
      for (const SlotId slot : program.steps[step].outputs) {
        if (slot == kNoSlot) continue;
        if (program.slots[slot].storage == Storage::Arena) memory.local.push_back(slot);
        if (program.slots[slot].storage == Storage::Carried) memory.carried.push_back(slot);
      }
    }
  }
}

MemoryBlock& Workspace::scratch_of(std::size_t step) {
  const MemoryId memory = program_.steps[step].memory;
  return scratch_[memory][has_chains(memory) ? graph_->chain(step) : 0];
}

void Workspace::fit_scratch(std::size_t step) {
  const KernelContext& context = frame_.context(step);
  MemoryBlock& block = scratch_of(step);
  if (block.reserve(context.scratch_size())) ++epoch_;
  context.host().scratch = block.data();
}

void Workspace::fit(std::size_t segment) {
  SegmentMemory& memory = segments_[segment];
  bool outgrown = false;
  for (const SlotId slot : memory.local) {
    Place& place = places_[slot];
    const SlotId owner = choose_owner(slot);
    const std::size_t size = frame_.tensor(slot).byte_size();
    outgrown = outgrown || owner != place.owner || size > place.capacity;
    place.owner = owner;
    place.capacity = std::max(place.capacity, size);
  }
  try {
    for (MemoryId id = 0; id < arenas_.size(); ++id) {
      if (outgrown) memory.sizes[id] = plan(segment, id);
      if (arenas_[id].reserve(memory.sizes[id])) ++epoch_;
    }
    for (const SlotId slot : memory.carried) {
      if (carry_buffers_[program_.slots[slot].index].reserve(frame_.tensor(slot).byte_size())) ++epoch_;
    }
    if (outgrown) memory.bound_epoch = 0;
  } catch (...) {
    // Sizes that could not be had must not be asked for again by a later, smaller run.
    for (const SlotId slot : memory.local) places_[slot] = {};
    throw;
  }
}

SlotId Workspace::choose_owner(SlotId slot) const {
  const Tensor& result = frame_.tensor(slot);
  const std::size_t step = program_.slots[slot].first_step;
  for (const SlotId candidate : program_.steps[step].in_place) {
    if (has_chains(program_.slots[slot].memory) && !graph_->is_last_reader(step, candidate)) continue;
    const Tensor& input = frame_.tensor(candidate);
    if (input.byte_size() == result.byte_size() && input.element_count() == result.element_count()) {
      return places_[candidate].owner;
    }
  }
  return slot;
}

// Each chain has a part of the arena to itself, for the values that its steps bring into being.
std::size_t Workspace::plan(std::size_t segment, MemoryId memory) {
  const auto chain_of_slot = [&](SlotId id) {
    return has_chains(memory) ? graph_->chain(program_.slots[places_[id].owner].first_step) : 0;
  };
  auto slots = segments_[segment].local |
               std::views::filter([&](SlotId id) { return program_.slots[id].memory == memory; });
  // Every offset is a sum of sizes.
  const std::size_t alignment = program_.memories[memory].alignment();
  // Until the offsets are known, an owner's offset holds the index of its lifetime.
  std::vector<std::vector<Lifetime>> chains(scratch_[memory].size());
  for (const SlotId id : slots) {
    const Slot& slot = program_.slots[id];
    Place& place = places_[id];
    const std::size_t chain = chain_of_slot(id);
    std::vector<Lifetime>& lifetimes = chains[chain];
    if (place.owner == id) lifetimes.push_back({slot.first_step, slot.last_step, 0});
    place.offset = place.owner == id ? lifetimes.size() - 1 : places_[place.owner].offset;
    Lifetime& lifetime = lifetimes[place.offset];
    lifetime.last = has_chains(memory) ? graph_->last_step(id, segment, chain) : slot.last_step;
    lifetime.size = std::max(lifetime.size, (place.capacity + alignment - 1) / alignment * alignment);
  }
  const std::vector<MemoryPlan> layouts = plan_side_by_side(chains);
  for (const SlotId id : slots) places_[id].offset = layouts[chain_of_slot(id)].offsets[places_[id].offset];
  return layouts.back().size;
}

void Workspace::rebind(std::size_t segment) {
  SegmentMemory& memory = segments_[segment];
  for (const SlotId slot : memory.local) {
    TensorAccess::set_data(frame_.tensor(slot),
                           arenas_[program_.slots[slot].memory].data() + places_[slot].offset);
  }
  for (const SlotId slot : memory.carried) {
    TensorAccess::set_data(frame_.tensor(slot), carry_buffers_[program_.slots[slot].index].data());
  }
  for (std::size_t step = program_.segments[segment].begin; step < program_.segments[segment].end; ++step)
    frame_.context(step).host().scratch = scratch_of(step).data();
  memory.bound_epoch = epoch_;
}

}  // namespace ferrule::detail
