#include "runtime/executor.hpp"

#include <algorithm>
#include <chrono>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/infer.hpp"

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

void check_not_stopped(const RunOptions& options) {
  if (options.cancellation && options.cancellation->is_cancelled())
    fail(ErrorCode::Cancelled, "the run was cancelled");
  if (options.deadline && Clock::now() >= *options.deadline) {
    fail(ErrorCode::DeadlineExceeded, "the run did not finish by its deadline");
  }
}

}  // namespace

Executor::Executor(const Program& program, Threads share)
    : program_(program),
      values_(program.slots.size()),
      segments_(program.segments.size()),
      workspace_(program),
      staging_(program.outputs.size()) {
  threads = share;
  for (std::size_t slot = 0; slot < values_.size(); ++slot) {
    const Slot& source = program.slots[slot];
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
  execute(inputs, options, [&](const Segment& segment) {
    for (const SlotId slot : segment.outputs) {
      Tensor& result = values_[slot].tensor();
      if (Value* output = outputs[program_.slots[slot].index]) {
        *output = Tensor::empty(result.dtype(), result.shape());
        TensorAccess::set_data(result, output->tensor().bytes());
      } else {
        stage_output(slot);
      }
    }
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const SlotId slot = program_.outputs[i];
    if (outputs[i] != nullptr && program_.slots[slot].storage == Storage::Dynamic)
      *outputs[i] = values_[slot];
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
  const bool is_direct = program_.is_static() && !any_overlap(inputs, buffers);
  execute(inputs, options, [&](const Segment& segment) {
    if (is_direct) check_all();
    for (const SlotId slot : segment.outputs) {
      const Value* buffer = buffers[program_.slots[slot].index];
      if (is_direct && buffer != nullptr) {
        TensorAccess::set_data(values_[slot].tensor(), buffer->tensor().bytes());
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
    copy_elements(values_[program_.outputs[i]].tensor(), buffer);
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
  if (!executor) executor = std::make_unique<Executor>(*nested.program, threads);
  executor->run(inputs, outputs, *options_);
}

void Executor::execute(std::span<const Value* const> inputs, const RunOptions& options,
                       FunctionRef<void(const Segment&)> place_outputs) {
  options_ = &options;
  bind_inputs(inputs);
  for (std::size_t index = 0; index < segments_.size(); ++index) {
    const Segment& segment = program_.segments[index];
    if (is_stale(index)) reshape(index);
    workspace_.bind(index, values_);
    place_outputs(segment);
    run_steps(segments_[index]);
    for (const SlotId slot : segment.released) values_[slot] = {};
  }
}

// A tensor is bound without its owner, so that the executor never keeps a caller's memory alive.
void Executor::bind_inputs(std::span<const Value* const> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SlotId slot = program_.inputs[i];
    if (inputs[i] != nullptr && !inputs[i]->is_tensor()) {
      values_[slot] = *inputs[i];
      continue;
    }
    const Tensor& given = inputs[i] != nullptr ? inputs[i]->tensor() : program_.slots[slot].constant.value();
    Tensor& bound = values_[slot].tensor();
    if (!has_type(bound, given.dtype(), given.shape()))
      TensorAccess::set_type(bound, given.dtype(), given.shape());
    TensorAccess::set_data(bound, given.bytes());
  }
}

void Executor::stage_output(SlotId slot) {
  Tensor& result = values_[slot].tensor();
  Tensor& staged = staging_[program_.slots[slot].index];
  if (!has_type(staged, result.dtype(), result.shape()))
    staged = Tensor::empty(result.dtype(), result.shape());
  TensorAccess::set_data(result, staged.bytes());
}

void Executor::release_results() {
  for (const SlotId slot : program_.outputs) {
    if (program_.slots[slot].storage == Storage::Dynamic) values_[slot] = {};
  }
  for (const SlotId slot : program_.inputs) {
    if (!values_[slot].is_tensor()) values_[slot] = {};
  }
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
  scratch_buffer_.reserve(context.scratch_size());
  scratch = scratch_buffer_.data();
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
    if (program_.slots[step.outputs[i]].storage == Storage::Owned) {
      tensor = Tensor::empty(type.dtype, *shape);
    } else {
      TensorAccess::set_type(tensor, type.dtype, *shape);
    }
  }
}

void Executor::run_steps(const SegmentState& segment) {
  const bool is_observed = options_->cancellation || options_->deadline || options_->on_step;
  try {
    for (const std::size_t index : segment.active) {
      current_step_ = index;
      const Step& step = program_.steps[index];
      const KernelContext& context = steps_[index].context;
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
  step.kernel->run(steps_[index].context);
  if (options_->on_step)
    options_->on_step({step.report_index, start, Clock::now() - start, steps_[index].flops});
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
    throw error_in_node(error, node, types);
  // The model passed the rules when it loaded, so it is these inputs that do not suit it.
  throw error_in_node({ErrorCode::InvalidArgument,
                       fmt::format("{}. Check the shapes and values of the model's inputs.", error.what())},
                      node, types);
}

}  // namespace ferrule::detail
