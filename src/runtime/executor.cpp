#include "runtime/executor.hpp"

#include <algorithm>
#include <chrono>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/infer.hpp"
#include "ops/transfer.hpp"

namespace ferrule::detail {
namespace {

using Clock = std::chrono::steady_clock;

bool any_overlap(std::span<const Value* const> inputs, std::span<const Value* const> buffers) {
  return std::ranges::any_of(buffers, [&](const Value* buffer) {
    return buffer != nullptr && std::ranges::any_of(inputs, [&](const Value* input) {
             return input != nullptr && (!input->is_tensor() || overlap(input->tensor(), buffer->tensor()));
           });
  });
}

bool has_type(const Tensor& tensor, DataType type, const Shape& shape) {
  return tensor.dtype() == type && tensor.shape() == shape;
}

/// Makes `bound` view the elements of `given`, without their owner.
void point_at(Tensor& bound, const Tensor& given) {
  if (bound.device() != given.device()) bound = placeholder_on(given.device());
  if (!has_type(bound, given.dtype(), given.shape()))
    TensorAccess::set_type(bound, given.dtype(), given.shape());
  TensorAccess::set_data(bound, given.bytes());
}

bool wait_quietly(Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void check_not_stopped(const RunOptions& options) {
  if (options.cancellation && options.cancellation->is_cancelled())
    fail(ErrorCode::Cancelled, "the run was cancelled");
  if (options.deadline && Clock::now() >= *options.deadline) {
    fail(ErrorCode::DeadlineExceeded, "the run did not finish by its deadline");
  }
}

}  // namespace

Executor::Executor(const Program& program, const ExecutorOptions& options)
    : program_(program),
      values_(program.slots.size()),
      segments_(program.segments.size()),
      workspace_(program),
      staging_(program.outputs.size()) {
  threads = options.threads;
  if (options.on_replay_failure) replayer_.emplace(program, options.on_replay_failure);
  for (const Memory& memory : program.memories) scratch_blocks_.emplace_back(memory);
  for (std::size_t slot = 0; slot < values_.size(); ++slot) {
    const Slot& source = program.slots[slot];
    if (source.memory != kHostMemory) values_[slot] = placeholder_on(program.memories[source.memory].id());
    if (source.storage == Storage::Constant && source.constant) values_[slot] = *source.constant;
  }
  for (const Step& step : program.steps) {
    for (const auto* slots : {&step.inputs, &step.outputs}) {
      for (const SlotId slot : *slots) arguments_.push_back(slot == kNoSlot ? nullptr : &values_[slot]);
    }
  }
  steps_.reserve(program.steps.size());
  std::span<Value* const> rest = arguments_;
  for (const Step& step : program.steps) {
    const auto outputs = rest.subspan(step.inputs.size(), step.outputs.size());
    steps_.push_back({KernelContext(*step.node, rest.first(step.inputs.size()), outputs, *this), 0, {}});
    steps_.back().nested.resize(step.nested.size());
    rest = rest.subspan(step.inputs.size() + step.outputs.size());
  }
}

Executor::~Executor() = default;

void Executor::run(std::span<const Value* const> inputs, std::span<Value* const> outputs,
                   const RunOptions& options) {
  await_caller(inputs);
  run_to(memory_of(options.output_device), inputs, outputs, options);
}

void Executor::run_to(MemoryId target, std::span<const Value* const> inputs, std::span<Value* const> outputs,
                      const RunOptions& options) {
  const Memory& memory = program_.memories[target];
  execute(inputs, options, [&](const Segment& segment) {
    for (const SlotId slot : segment.outputs) {
      Tensor& result = values_[slot].tensor();
      Value* output = outputs[program_.slots[slot].index];
      if (output != nullptr && can_bind(slot, target)) {
        *output = memory.allocate(result.dtype(), result.shape());
        point_at(result, output->tensor());
      } else {
        stage_output(slot);
      }
    }
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const SlotId slot = program_.outputs[i];
    if (outputs[i] == nullptr) continue;
    if (values_[slot].is_tensor() && !can_bind(slot, target)) {
      const Tensor& result = values_[slot].tensor();
      *outputs[i] = memory.allocate(result.dtype(), result.shape());
      copy_now(result, outputs[i]->tensor());
    } else if (program_.slots[slot].storage == Storage::Dynamic) {
      *outputs[i] = values_[slot];
    }
  }
  release_results();
}

void Executor::run_into(std::span<const Value* const> inputs, std::span<const Value* const> buffers,
                        OutputCheck check, const RunOptions& options) {
  const auto check_all = [&] {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i] != nullptr) check(i, values_[program_.outputs[i]]);
    }
  };
  await_caller(inputs);
  await_caller(buffers);
  bool is_direct = program_.is_static() && !any_overlap(inputs, buffers);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] != nullptr)
      is_direct &= can_bind(program_.outputs[i], memory_of(buffers[i]->tensor().device()));
  }
  execute(inputs, options, [&](const Segment& segment) {
    if (is_direct) check_all();
    for (const SlotId slot : segment.outputs) {
      const Value* buffer = buffers[program_.slots[slot].index];
      if (is_direct && buffer != nullptr) {
        point_at(values_[slot].tensor(), buffer->tensor());
      } else {
        stage_output(slot);
      }
    }
  });
  if (is_direct) return;
  check_all();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] == nullptr) continue;
    Tensor buffer = buffers[i]->tensor();
    copy_now(values_[program_.outputs[i]].tensor(), buffer);
  }
  release_results();
}

void Executor::run_subgraph(std::size_t index, std::span<const Value* const> inputs,
                            std::span<Value* const> outputs) {
  const NestedProgram& nested = program_.steps[current_step_].nested[index];
  // A loop whose body has no step would otherwise never look.
  check_not_stopped(*options_);
  if (nested.fault) throw *nested.fault;
  std::unique_ptr<Executor>& executor = steps_[current_step_].nested[index];
  if (!executor) executor = std::make_unique<Executor>(*nested.program, ExecutorOptions{threads});
  executor->run_to(kHostMemory, inputs, outputs, *options_);
}

void Executor::execute(std::span<const Value* const> inputs, const RunOptions& options,
                       FunctionRef<void(const Segment&)> place_outputs) {
  options_ = &options;
  try {
    bind_inputs(inputs);
    for (std::size_t index = 0; index < segments_.size(); ++index) {
      const Segment& segment = program_.segments[index];
      if (is_stale(index)) reshape(index);
      workspace_.bind(index, values_);
      place_outputs(segment);
      run_segment(segments_[index]);
      for (const SlotId slot : segment.released) values_[slot] = {};
    }
  } catch (...) {
    // Queued copies must not outlive the caller's memory. The first error is the one to report.
    for (const Memory& memory : std::span(program_.memories).subspan(1)) wait_quietly(*memory.device);
    throw;
  }
  synchronize();
}

// A tensor is bound without its owner, so that the executor never keeps a caller's memory alive.
void Executor::bind_inputs(std::span<const Value* const> inputs) {
  downloaded_.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SlotId slot = program_.inputs[i];
    if (inputs[i] != nullptr && !inputs[i]->is_tensor()) {
      values_[slot] = *inputs[i];
      continue;
    }
    const Tensor& given = inputs[i] != nullptr ? inputs[i]->tensor() : program_.slots[slot].constant.value();
    if (can_bind(slot, memory_of(given.device()))) {
      point_at(values_[slot].tensor(), given);
    } else {
      copy_now(given, downloaded_.emplace_back(Tensor::empty(given.dtype(), given.shape())));
      normalize_bools(downloaded_.back());
      point_at(values_[slot].tensor(), downloaded_.back());
    }
  }
}

void Executor::stage_output(SlotId slot) {
  Tensor& result = values_[slot].tensor();
  Tensor& staged = staging_[program_.slots[slot].index];
  if (!has_type(staged, result.dtype(), result.shape()))
    staged = Tensor::empty(result.dtype(), result.shape());
  point_at(result, staged);
}

void Executor::release_results() {
  for (const SlotId slot : program_.outputs) {
    if (program_.slots[slot].storage == Storage::Dynamic) values_[slot] = {};
  }
  for (const SlotId slot : program_.inputs) {
    if (!values_[slot].is_tensor()) values_[slot] = {};
  }
}

MemoryId Executor::memory_of(DeviceId device) const {
  if (device.type.is_host_accessible()) return kHostMemory;
  const auto found = std::ranges::find(program_.memories, device, &Memory::id);
  if (found == program_.memories.end())
    fail(ErrorCode::InvalidArgument, "no step of the session runs on {}", device);
  return static_cast<MemoryId>(found - program_.memories.begin());
}

bool Executor::can_bind(SlotId slot, MemoryId memory) const {
  return memory == kHostMemory || memory == program_.slots[slot].caller_memory;
}

void Executor::await_caller(std::span<const Value* const> values) const {
  for (const Memory& memory : std::span(program_.memories).subspan(1)) {
    const auto is_there = [&](const Value* value) {
      return value != nullptr && value->is_tensor() && value->tensor().device() == memory.id();
    };
    if (std::ranges::any_of(values, is_there))
      memory.with_device([](Device& device) { device.await_caller(); });
  }
}

void Executor::copy_now(const Tensor& from, Tensor& to) const {
  const MemoryId memory = std::max(memory_of(from.device()), memory_of(to.device()));
  if (memory == kHostMemory) return copy_elements(from, to);
  program_.memories[memory].with_device([&](Device& device) {
    enqueue_copy(device, from, to);
    device.synchronize();
  });
}

void Executor::synchronize() const {
  for (const Memory& memory : std::span(program_.memories).subspan(1))
    memory.with_device([](Device& device) { device.synchronize(); });
}

bool Executor::is_stale(std::size_t segment) const {
  const Segment& watched = program_.segments[segment];
  const SegmentState& state = segments_[segment];
  if (!state.is_shaped) return true;
  for (std::size_t i = 0; i < state.shapes.size(); ++i) {
    if (values_[watched.watched_shapes[i]].tensor().shape() != state.shapes[i]) return true;
  }
  for (std::size_t i = 0; i < state.values.size(); ++i) {
    if (!identical(values_[watched.watched_values[i]].tensor(), state.values[i])) return true;
  }
  return false;
}

void Executor::reshape(std::size_t segment) {
  const Segment& range = program_.segments[segment];
  SegmentState& state = segments_[segment];
  state.is_shaped = false;
  state.active.clear();
  if (replayer_) replayer_->forget();
  try {
    for (current_step_ = range.begin; current_step_ < range.end; ++current_step_) {
      if (reshape_step(current_step_)) state.active.push_back(current_step_);
    }
  } catch (const Error& error) {
    throw_in_current_step(error);
  }
  workspace_.fit(segment, values_);

  state.shapes.clear();
  state.values.clear();
  for (const SlotId slot : range.watched_shapes) state.shapes.push_back(values_[slot].tensor().shape());
  for (const SlotId slot : range.watched_values) state.values.push_back(values_[slot].tensor().clone());
  state.is_shaped = true;
}

bool Executor::reshape_step(std::size_t index) {
  const Step& step = program_.steps[index];
  if (step.kind == StepKind::Dynamic) return true;
  apply_rule(index);
  if (step.kind == StepKind::View) return true;

  KernelContext& context = steps_[index].context;
  const auto is_empty = [](const Value* output) {
    return output == nullptr || output->tensor().element_count() == 0;
  };
  if (std::ranges::all_of(context.output_values(), is_empty)) return false;
  context.clear_scratch();
  step.kernel->prepare(context);
  scratch_blocks_[step.memory].reserve(context.scratch_size());
  scratch = scratch_blocks_[step.memory].data();
  if (step.kind == StepKind::Shape) step.kernel->run(context);
  return step.kind == StepKind::Compute;
}

void Executor::call_rule(std::size_t index) {
  const Step& step = program_.steps[index];
  const Operator& op = *step.node->op;
  if (rule_types_.size() < step.inputs.size()) rule_types_.resize(step.inputs.size());
  rule_inputs_.assign(step.inputs.size(), {});
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] == kNoSlot) continue;
    const Tensor& tensor = values_[step.inputs[i]].tensor();
    TypeInfo& type = rule_types_[i];
    type.dtype = tensor.dtype();
    (type.dims ? *type.dims : type.dims.emplace()).assign(tensor.shape().begin(), tensor.shape().end());
    rule_inputs_[i] = {&type, op.reads_value(i) ? &tensor : nullptr};
  }
  rule_outputs_.resize(step.outputs.size());
  ShapeContext context(*step.node, rule_inputs_, rule_outputs_, true);
  op.rule(context);
  steps_[index].flops = context.flops();
}

void Executor::apply_rule(std::size_t index) {
  call_rule(index);
  const Step& step = program_.steps[index];
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i] == kNoSlot) continue;
    const TypeInfo& type = rule_outputs_[i];
    const std::optional<Shape> shape = type.static_shape();
    if (!shape) fail(ErrorCode::Internal, "the shape rule left output {} as {}", i, type);
    Tensor& tensor = values_[step.outputs[i]].tensor();
    if (has_type(tensor, type.dtype, *shape)) continue;
    if (const Slot& slot = program_.slots[step.outputs[i]]; slot.storage == Storage::Owned) {
      tensor = program_.memories[slot.memory].allocate(type.dtype, *shape);
    } else {
      TensorAccess::set_type(tensor, type.dtype, *shape);
    }
  }
}

void Executor::run_segment(const SegmentState& segment) {
  // A recording has no steps to time.
  if (!replayer_ || options_->on_step) return run_steps(segment.active);
  check_not_stopped(*options_);
  replayer_->run(segment.active, [this](Replayer::Steps steps) { run_steps(steps); });
}

void Executor::run_steps(std::span<const std::size_t> steps) {
  const bool is_observed = options_->cancellation || options_->deadline || options_->on_step;
  try {
    for (const std::size_t index : steps) {
      current_step_ = index;
      const Step& step = program_.steps[index];
      const KernelContext& context = steps_[index].context;
      scratch = scratch_blocks_[step.memory].data();
      if (step.kind == StepKind::Dynamic && !step.node->op->has(kTakesContainers)) call_rule(index);
      if (step.kind == StepKind::View) {
        TensorAccess::set_data(context.output(), context.input(0).bytes());
      } else if (is_observed) {
        run_observed(index);
      } else {
        step.kernel->run(context);
      }
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::DeadlineExceeded) throw;
    throw_in_current_step(error);
  }
}

void Executor::run_observed(std::size_t index) {
  check_not_stopped(*options_);
  const Step& step = program_.steps[index];
  const Clock::time_point start = options_->on_step ? Clock::now() : Clock::time_point();
  const KernelContext& context = steps_[index].context;
  step.kernel->run(context);
  if (!options_->on_step) return;
  if (step.memory != kHostMemory) program_.memories[step.memory].device->synchronize();
  options_->on_step({step.report_index, start, Clock::now() - start, steps_[index].flops,
                     is_transfer(*step.node) ? context.output().byte_size() : 0});
}

void Executor::throw_in_current_step(const Error& error) const {
  std::vector<std::string> types;
  for (const Value* input : steps_[current_step_].context.input_values()) {
    if (input == nullptr) {
      types.emplace_back("none");
    } else {
      types.push_back(input->is_tensor() ? to_string(input->tensor())
                                         : std::string(to_string(input->kind())));
    }
  }
  const Node& node = *program_.steps[current_step_].node;
  if (error.code() != ErrorCode::InvalidModel || !node.subgraphs.empty())
    blame(node.provider, error, error_in_node(error, node, types));
  // The model passed the rules when it loaded, so it is these inputs that do not suit it.
  throw error_in_node({ErrorCode::InvalidArgument,
                       fmt::format("{}. Check the shapes and values of the model's inputs.", error.what())},
                      node, types);
}

}  // namespace ferrule::detail
