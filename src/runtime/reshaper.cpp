#include "runtime/reshaper.hpp"

#include <algorithm>

#include "base/memory_ledger.hpp"
#include "base/tensor_access.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

Reshaper::Reshaper(const Program& program, Frame& frame, Workspace& workspace)
    : program_(program),
      frame_(frame),
      workspace_(workspace),
      segments_(program.segments.size()),
      flops_(program.steps.size()) {}

bool Reshaper::is_stale(std::size_t segment) const {
  const Segment& watched = program_.segments[segment];
  const SegmentState& state = segments_[segment];
  if (!state.is_shaped) return true;
  for (std::size_t i = 0; i < state.shapes.size(); ++i) {
    if (frame_.tensor(watched.watched_shapes[i]).shape() != state.shapes[i]) return true;
  }
  for (std::size_t i = 0; i < state.values.size(); ++i) {
    if (!identical(frame_.tensor(watched.watched_values[i]), state.values[i])) return true;
  }
  return false;
}

void Reshaper::reshape(std::size_t segment) {
  const Segment& range = program_.segments[segment];
  SegmentState& state = segments_[segment];
  state.is_shaped = false;
  state.active.clear();
  for (std::size_t index = range.begin; index < range.end; ++index) {
    try {
      if (reshape_step(index)) state.active.push_back(index);
    } catch (const Error& error) {
      frame_.throw_in_step(index, error);
    }
  }
  workspace_.fit(segment);

  state.shapes.clear();
  state.values.clear();
  for (const SlotId slot : range.watched_shapes) state.shapes.push_back(frame_.tensor(slot).shape());
  for (const SlotId slot : range.watched_values) state.values.push_back(frame_.tensor(slot).clone());
  state.is_shaped = true;
}

bool Reshaper::reshape_step(std::size_t index) {
  const Step& step = program_.steps[index];
  if (step.kind == StepKind::Dynamic) return true;
  apply_rule(index);
  if (step.kind == StepKind::View) return true;

  KernelContext& context = frame_.context(index);
  const auto is_empty = [](const Value* output) {
    return output == nullptr || output->tensor().element_count() == 0;
  };
  if (std::ranges::all_of(context.output_values(), is_empty)) return false;
  // A plan may have tables as long as an axis of its output.
  for (const Value* output : context.output_values()) {
    if (output != nullptr) MemoryLedger::require_room(output->tensor().byte_size());
  }
  context.clear_scratch();
  step.kernel->prepare(context);
  workspace_.fit_scratch(index);
  if (step.kind == StepKind::Shape) step.kernel->run(context);
  return step.kind == StepKind::Compute;
}

std::span<const TypeInfo> Reshaper::call_rule(std::size_t index) {
  const Step& step = program_.steps[index];
  const Operator& op = *step.node->op;
  if (rule_types_.size() < step.inputs.size()) rule_types_.resize(step.inputs.size());
  rule_inputs_.assign(step.inputs.size(), {});
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] == kNoSlot) continue;
    const Tensor& tensor = frame_.tensor(step.inputs[i]);
    TypeInfo& type = rule_types_[i];
    type.dtype = tensor.dtype();
    (type.dims ? *type.dims : type.dims.emplace()).assign(tensor.shape().begin(), tensor.shape().end());
    rule_inputs_[i] = {&type, op.reads_value(i) ? &tensor : nullptr};
  }
  rule_outputs_.resize(step.outputs.size());
  ShapeContext context(*step.node, rule_inputs_, rule_outputs_, true);
  op.rule(context);
  flops_[index] = context.flops();
  return rule_outputs_;
}

void Reshaper::apply_rule(std::size_t index) {
  const std::span<const TypeInfo> types = call_rule(index);
  const Step& step = program_.steps[index];
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i] == kNoSlot) continue;
    const TypeInfo& type = types[i];
    const std::optional<Shape> shape = type.static_shape();
    if (!shape) fail(ErrorCode::Internal, "the shape rule left output {} as {}", i, type);
    Tensor& tensor = frame_.tensor(step.outputs[i]);
    if (has_type(tensor, type.dtype, *shape)) continue;
    if (const Slot& slot = program_.slots[step.outputs[i]]; slot.storage == Storage::Owned) {
      tensor = program_.memories[slot.memory].allocate(type.dtype, *shape);
    } else {
      TensorAccess::set_type(tensor, type.dtype, *shape);
    }
  }
}

}  // namespace ferrule::detail
