#include "runtime/executor.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

#include "base/memory_ledger.hpp"
#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/transfer.hpp"
#include "runtime/dispatcher.hpp"

namespace ferrule::detail {
namespace {

using Clock = std::chrono::steady_clock;

bool wait_quietly(Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Executor::Executor(const Program& program, const ExecutorOptions& options)
    : program_(program),
      nested_options_{.threads = options.threads, .inter_threads = options.inter_threads},
      graph_(options.inter_threads > 1 ? std::make_unique<StepGraph>(program, options.inter_threads)
                                       : nullptr),
      frame_(program, options.threads, std::bind_front(&Executor::run_subgraph, this)),
      workspace_(program, frame_, graph_.get()),
      reshaper_(program, frame_, workspace_),
      boundary_(program, frame_),
      direct_writes_(program),
      is_staged_(program.outputs.size()) {
  if (options.on_replay_failure) replayer_.emplace(program, options.on_replay_failure);
  if (graph_)
    dispatcher_ = std::make_unique<Dispatcher>(program, *graph_, options.inter_threads, options.threads);
  for (const Step& step : program.steps) nested_.emplace_back(step.nested.size());
}

Executor::~Executor() = default;

void Executor::run(std::span<const Value* const> inputs, std::span<Value* const> outputs,
                   const RunOptions& options) {
  if (program_.memories.size() > 1) boundary_.await_caller(inputs);
  run_to(boundary_.memory_of(options.output_device), inputs, outputs, options);
}

void Executor::run_to(MemoryId target, std::span<const Value* const> inputs, std::span<Value* const> outputs,
                      const RunOptions& options) {
  const auto allocate = [&](SlotId slot) {
    const Tensor& result = frame_.tensor(slot);
    return program_.memories[target].allocate(result.dtype(), result.shape());
  };
  execute(inputs, options, [&](const Segment& segment) {
    for (const SlotId slot : segment.outputs) {
      Value* output = outputs[program_.slots[slot].index];
      if (output != nullptr && boundary_.can_bind(slot, target)) {
        *output = allocate(slot);
        boundary_.bind_output(slot, output->tensor());
      } else {
        boundary_.stage_output(slot, output != nullptr ? target : program_.slots[slot].caller_memory);
      }
    }
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const SlotId slot = program_.outputs[i];
    if (outputs[i] == nullptr) continue;
    if (!boundary_.can_bind(slot, target) && frame_.value(slot).is_tensor()) {
      *outputs[i] = allocate(slot);
      boundary_.copy_output(slot, outputs[i]->tensor());
    } else if (program_.slots[slot].storage == Storage::Dynamic) {
      *outputs[i] = frame_.value(slot);
    }
  }
  boundary_.release();
}

void Executor::run_into(std::span<const Value* const> inputs, std::span<const Value* const> buffers,
                        OutputCheck check, const RunOptions& options) {
  const auto check_all = [&] {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i] != nullptr) check(i, frame_.value(program_.outputs[i]));
    }
  };
  if (program_.memories.size() > 1) {
    boundary_.await_caller(inputs);
    boundary_.await_caller(buffers);
  }
  const bool checks_first = direct_writes_.are_possible();
  std::fill(is_staged_.begin(), is_staged_.end(), true);
  execute(inputs, options, [&](const Segment& segment) {
    if (checks_first && !segment.outputs.empty()) check_all();
    for (const SlotId slot : segment.outputs) {
      const std::size_t index = program_.slots[slot].index;
      const Value* buffer = buffers[index];
      if (buffer == nullptr) {
        boundary_.stage_output(slot, program_.slots[slot].caller_memory);
      } else if (const MemoryId memory = boundary_.memory_of(buffer->tensor().device());
                 checks_first && boundary_.can_bind(slot, memory) &&
                 direct_writes_.is_safe(index, buffer->tensor(), inputs)) {
        boundary_.bind_output(slot, buffer->tensor());
        is_staged_[index] = false;
      } else {
        boundary_.stage_output(slot, memory);
      }
    }
  });
  if (!checks_first) check_all();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] != nullptr && is_staged_[i])
      boundary_.copy_output(program_.outputs[i], buffers[i]->tensor());
  }
  boundary_.release();
}

void Executor::run_subgraph(std::size_t step, std::size_t index, std::span<const Value* const> inputs,
                            std::span<Value* const> outputs) {
  const NestedProgram& nested = program_.steps[step].nested[index];
  // A loop whose body has no step would otherwise never look.
  check_not_stopped(*options_);
  if (nested.fault) throw *nested.fault;
  std::unique_ptr<Executor>& executor = nested_[step][index];
  if (!executor) executor = std::make_unique<Executor>(*nested.program, nested_options_);
  executor->run_to(kHostMemory, inputs, outputs, *options_);
}

void Executor::execute(std::span<const Value* const> inputs, const RunOptions& options,
                       FunctionRef<void(const Segment&)> place_outputs) {
  options_ = &options;
  const auto devices = std::span(program_.memories).subspan(1);
  try {
    boundary_.bind_inputs(inputs);
    for (std::size_t index = 0; index < program_.segments.size(); ++index) {
      const Segment& segment = program_.segments[index];
      if (reshaper_.is_stale(index)) reshape(index);
      workspace_.bind(index);
      place_outputs(segment);
      run_segment(index);
      for (const SlotId slot : segment.released) frame_.value(slot) = {};
    }
    for (const Memory& memory : devices) memory.with_device([](Device& device) { device.synchronize(); });
    // Steps on a device are only queued, and most of the run's time is that wait.
    if (!devices.empty()) check_not_stopped(options);
  } catch (...) {
    // Queued copies must not outlive the caller's memory. The first error is the one to report.
    for (const Memory& memory : devices) wait_quietly(*memory.device);
    throw;
  }
}

void Executor::reshape(std::size_t segment) {
  if (replayer_) replayer_->forget();
  reshaper_.reshape(segment);
  if (dispatcher_) dispatcher_->set_active(segment, reshaper_.active_steps(segment));
}

void Executor::run_segment(std::size_t segment) {
  if (dispatcher_ && run_in_parallel(segment)) return;
  const std::span<const std::size_t> steps = reshaper_.active_steps(segment);
  // A recording has no steps to time.
  if (!replayer_ || options_->on_step) return run_steps(steps);
  check_not_stopped(*options_);
  replayer_->run(steps, [this](Replayer::Steps part) { run_steps(part); });
}

inline void Executor::run_step(std::size_t index) {
  const Step& step = program_.steps[index];
  const KernelContext& context = frame_.context(index);
  if (step.kind == StepKind::View) return TensorAccess::set_data(context.output(), context.input(0).bytes());
  if (step.kind == StepKind::Dynamic && !step.node->op->has(kTakesContainers)) reshaper_.call_rule(index);
  step.kernel->run(context);
}

void Executor::run_steps(std::span<const std::size_t> steps) {
  const bool is_observed = can_be_stopped(*options_) || options_->on_step;
  for (const std::size_t& index : steps) {
    try {
      if (!is_observed) {
        run_step(index);
      } else if (!options_->on_step) {
        run_observed(index);
      } else {
        const Clock::time_point start = Clock::now();
        run_observed(index);
        report(index, {start, Clock::now() - start});
      }
      const Step& step = program_.steps[index];
      if (step.is_awaited) [[unlikely]] {
        const Step* next = &index != &steps.back() ? &program_.steps[(&index)[1]] : nullptr;
        if (next == nullptr || !next->is_awaited || next->memory != step.memory) await_device(step);
      }
    } catch (const Error& error) {
      frame_.throw_in_step(index, error);
    }
  }
}

bool Executor::run_in_parallel(std::size_t segment) {
  const auto in_step = [this](std::size_t index, FunctionRef<void()> body) {
    try {
      body();
    } catch (const Error& error) {
      frame_.throw_in_step(index, error);
    }
  };
  const auto run_one = [&, ledger = MemoryLedger::current()](std::size_t index) {
    const MemoryLedger::Scope counted(ledger);
    in_step(index, [&] {
      run_observed(index);
      if (program_.steps[index].is_awaited) await_device(program_.steps[index]);
    });
  };
  const auto report_one = [&](std::size_t index, const StepTiming& timing) {
    in_step(index, [&] { report(index, timing); });
  };
  return dispatcher_->try_run(segment, {run_one, report_one, options_->on_step != nullptr});
}

void Executor::run_observed(std::size_t index) {
  const Step& step = program_.steps[index];
  if (step.kind == StepKind::View) return run_step(index);
  check_not_stopped(*options_);
  run_step(index);
  if (options_->on_step && step.memory != kHostMemory) await_device(step);
}

void Executor::report(std::size_t index, const StepTiming& timing) {
  const Step& step = program_.steps[index];
  if (step.kind == StepKind::View) return;
  options_->on_step({.step = step.report_index,
                     .start = timing.start,
                     .duration = timing.duration,
                     .flops = reshaper_.flops(index),
                     .bytes = is_transfer(*step.node) ? frame_.context(index).output().byte_size() : 0,
                     .thread = timing.thread});
}

}  // namespace ferrule::detail
