#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/frame.hpp"
#include "runtime/step_graph.hpp"

namespace ferrule::detail {

/// The memory of one frame's `Arena` and `Carried` slots, and its steps' scratch. There is an arena on each
/// device, which all segments share, since nothing in it is live between them.
class Workspace {
 public:
  /// With a graph, the plan holds for every order that it allows, and otherwise for the program's.
  Workspace(const Program& program, Frame& frame, const StepGraph* graph);

  /// Gives a step the scratch that its kernel has asked for.
  void fit_scratch(std::size_t step);

  /// Makes room for the segment's values at their present sizes. Each keeps its place and capacity unless one
  /// has outgrown its own.
  void fit(std::size_t segment);

  /// Points the segment's values and steps at their memory, if that has moved since they last were.
  void bind(std::size_t segment) {
    if (segments_[segment].bound_epoch != epoch_) rebind(segment);
  }

 private:
  struct Place {
    /// The first of the slots that use this memory, one after another, in place.
    SlotId owner = kNoSlot;
    std::size_t capacity = 0;
    std::size_t offset = 0;
  };
  struct SegmentMemory {
    std::vector<SlotId> local;
    std::vector<SlotId> carried;
    /// What it needs of each arena.
    std::vector<std::size_t> sizes;
    std::size_t bound_epoch = 0;
  };

  /// Steps on a device run in the program's order in any case.
  bool has_chains(MemoryId memory) const { return graph_ != nullptr && memory == kHostMemory; }
  MemoryBlock& scratch_of(std::size_t step);
  SlotId choose_owner(SlotId slot) const;
  /// Lays out the segment's values in one arena, and returns its size.
  std::size_t plan(std::size_t segment, MemoryId memory);
  void rebind(std::size_t segment);

  const Program& program_;
  Frame& frame_;
  const StepGraph* graph_;
  std::vector<Place> places_;
  std::vector<SegmentMemory> segments_;
  std::vector<MemoryBlock> arenas_;
  std::vector<MemoryBlock> carry_buffers_;
  /// By memory and chain.
  std::vector<std::vector<MemoryBlock>> scratch_;
  /// Counts the times that any memory may have moved.
  std::size_t epoch_ = 1;
};

}  // namespace ferrule::detail
