#include "runtime/schedule.hpp"

#include <algorithm>
#include <queue>

#include "ops/transfer.hpp"
#include "runtime/shape_nodes.hpp"

namespace ferrule::detail {
namespace {

/// The slots in a step's list that are not omitted.
auto present(const std::vector<SlotId>& slots) {
  return slots | std::views::filter([](SlotId slot) { return slot != kNoSlot; });
}

bool reads_shape_only(const Step& step) { return step.node->op->has(kReadsShapeOnly); }

/// Whether the elements of this input are needed while the step's segment is reshaped.
bool needed_in_reshape(const Step& step, std::size_t input) {
  if (step.inputs[input] == kNoSlot || step.kind == StepKind::Dynamic || reads_shape_only(step)) return false;
  return step.kind == StepKind::Shape || step.node->op->reads_value(input);
}

void sort_unique(std::vector<SlotId>& slots) {
  std::ranges::sort(slots);
  slots.erase(std::unique(slots.begin(), slots.end()), slots.end());
}

class Scheduler {
 public:
  explicit Scheduler(Program& program) : program_(program), slots_(program.slots), steps_(program.steps) {}

  void run() {
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (steps_[index].kernel->is_dynamic()) steps_[index].kind = StepKind::Dynamic;
      for (const SlotId output : present(steps_[index].outputs)) {
        slots_[output].first_step = slots_[output].last_step = index;
      }
    }
    find_shape_steps();
    for (std::size_t index = 0; index < steps_.size(); ++index) assign_storage(index);
    cut_segments();
    assign_carry_buffers();
    for (Segment& segment : program_.segments) find_watched(segment);
    for (std::size_t index = 0; index < steps_.size(); ++index) find_in_place(index);
  }

 private:
  bool is_constant(SlotId slot) const { return slots_[slot].storage == Storage::Constant; }
  bool is_written(SlotId slot) const { return !is_constant(slot) && slots_[slot].storage != Storage::Input; }
  Step& writer(SlotId slot) const { return steps_[slots_[slot].first_step]; }
  bool writes_output(const Step& step) const {
    return std::ranges::any_of(present(step.outputs),
                               [&](SlotId slot) { return slots_[slot].storage == Storage::Output; });
  }

  /// Whether the step's result follows from constants, shapes, and the results of steps that `qualify`.
  template <typename Predicate>
  bool follows_from(const Step& step, const Predicate& qualify) const {
    if (step.kind == StepKind::Dynamic || step.node->op->has(kRandom) || writes_output(step)) return false;
    // The host must be able to compare what a shape step reads, so on a device only an upload can be one.
    if (step.memory != kHostMemory && !is_transfer(*step.node)) return false;
    return reads_shape_only(step) || std::ranges::all_of(present(step.inputs), [&](SlotId slot) {
             return is_constant(slot) || (is_written(slot) && qualify(slots_[slot].first_step));
           });
  }

  // A step that follows from shapes runs in the reshape if a rule needs its result, or if that is small. A
  // large one, such as an attention mask, is better off in the arena.
  void find_shape_steps() {
    std::vector<bool> follows(steps_.size());
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      follows[index] = follows_from(steps_[index], [&](std::size_t other) { return follows[other]; });
    }
    for (const Step& step : std::views::reverse(steps_)) {
      for (std::size_t input = 0; input < step.inputs.size(); ++input) {
        const SlotId slot = step.inputs[input];
        if (needed_in_reshape(step, input) && is_written(slot) && follows[slots_[slot].first_step]) {
          writer(slot).kind = StepKind::Shape;
        }
      }
    }
    const auto is_shape_step = [&](std::size_t index) { return steps_[index].kind == StepKind::Shape; };
    for (Step& step : steps_) {
      if (follows_from(step, is_shape_step) && (reads_shape_only(step) || has_small_outputs(*step.node))) {
        step.kind = StepKind::Shape;
      }
    }
  }

  void assign_storage(std::size_t index) {
    Step& step = steps_[index];
    for (const SlotId input : present(step.inputs)) slots_[slots_[input].root].last_step = index;
    if (step.kind == StepKind::Compute && step.node->op->has(kView) && !writes_output(step)) {
      step.kind = StepKind::View;
      slots_[step.outputs[0]].storage = Storage::View;
      slots_[step.outputs[0]].root = slots_[step.inputs[0]].root;
      return;
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] == kNoSlot) continue;
      Slot& slot = slots_[step.outputs[i]];
      const bool holds_strings = step.node->outputs[i]->type.dtype == DataType::String;
      if (step.kind == StepKind::Dynamic) {
        slot.storage = Storage::Dynamic;
      } else if (slot.storage == Storage::Arena && (step.kind == StepKind::Shape || holds_strings)) {
        slot.storage = Storage::Owned;
      }
    }
  }

  bool needs_result_of(const Step& step, const Segment& segment) const {
    for (std::size_t input = 0; input < step.inputs.size(); ++input) {
      const SlotId slot = step.inputs[input];
      if (needed_in_reshape(step, input) && is_written(slot) && slots_[slot].first_step >= segment.begin &&
          writer(slot).kind != StepKind::Shape) {
        return true;
      }
    }
    return false;
  }

  void cut_segments() {
    std::vector<Segment>& segments = program_.segments;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (index == 0 || steps_[index - 1].kind == StepKind::Dynamic ||
          needs_result_of(steps_[index], segments.back())) {
        segments.emplace_back().begin = index;
      }
      segments.back().end = index + 1;
      segment_of_.push_back(segments.size() - 1);
    }
    std::vector<bool> is_output(slots_.size());
    for (const SlotId output : program_.outputs) is_output[output] = true;
    for (SlotId id = 0; id < slots_.size(); ++id) {
      const Slot& slot = slots_[id];
      if (slot.storage == Storage::Output) segments[segment_of_[slot.first_step]].outputs.push_back(id);
      if (slot.storage == Storage::Dynamic && !is_output[id])
        segments[segment_of_[slot.last_step]].released.push_back(id);
    }
  }

  // A buffer is resized when a segment is reshaped, so its next value must begin in a later segment than the
  // one in which the previous value ends.
  void assign_carry_buffers() {
    using Tenancy = std::pair<std::size_t, std::size_t>;  // The last segment, and the buffer.
    using Tenancies = std::priority_queue<Tenancy, std::vector<Tenancy>, std::greater<>>;
    std::vector<Tenancies> by_memory(program_.memories.size());
    for (const Step& step : steps_) {
      for (const SlotId output : present(step.outputs)) {
        Slot& slot = slots_[output];
        const std::size_t first = segment_of_[slot.first_step];
        const std::size_t last = segment_of_[slot.last_step];
        if (slot.storage != Storage::Arena || first == last) continue;
        slot.storage = Storage::Carried;
        Tenancies& tenancies = by_memory[slot.memory];
        if (!tenancies.empty() && tenancies.top().first < first) {
          slot.index = tenancies.top().second;
          tenancies.pop();
        } else {
          slot.index = program_.carry_buffers.size();
          program_.carry_buffers.push_back(slot.memory);
        }
        tenancies.emplace(last, slot.index);
      }
    }
  }

  void find_watched(Segment& segment) const {
    for (const Step& step : std::span(steps_).subspan(segment.begin, segment.end - segment.begin)) {
      if (step.kind == StepKind::Dynamic) continue;
      for (std::size_t input = 0; input < step.inputs.size(); ++input) {
        const SlotId slot = step.inputs[input];
        if (slot == kNoSlot || is_constant(slot)) continue;
        if (is_written(slot) && slots_[slot].first_step >= segment.begin) continue;
        (needed_in_reshape(step, input) ? segment.watched_values : segment.watched_shapes).push_back(slot);
      }
    }
    sort_unique(segment.watched_shapes);
    sort_unique(segment.watched_values);
  }

  void find_in_place(std::size_t index) {
    Step& step = steps_[index];
    if (!step.node->op->has(kElementwise) || slots_[step.outputs[0]].storage != Storage::Arena) return;
    for (const SlotId input : step.inputs | std::views::take(2)) {
      if (input == kNoSlot) continue;
      const SlotId root = slots_[input].root;
      const auto readings =
          std::ranges::count(present(step.inputs), root, [&](SlotId slot) { return slots_[slot].root; });
      if (slots_[root].storage == Storage::Arena && slots_[root].last_step == index && readings == 1) {
        step.in_place.push_back(root);
      }
    }
  }

  Program& program_;
  std::vector<Slot>& slots_;
  std::vector<Step>& steps_;
  std::vector<std::size_t> segment_of_;
};

}  // namespace

void schedule(Program& program) { Scheduler(program).run(); }

}  // namespace ferrule::detail
