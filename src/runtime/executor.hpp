#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "ir/shape_context.hpp"
#include "runtime/program.hpp"
#include "runtime/replay.hpp"
#include "runtime/workspace.hpp"

namespace ferrule::detail {

struct ExecutorOptions {
  Threads threads;
  /// If set, runs are replayed from a recording, which the program must allow.
  Replayer::FailureHandler on_replay_failure{};
};

/// One caller's state for running a program: its values, plans and memory. It stays usable after an error.
/// The caller's tensors may be on the host or on any of the program's devices, and when a run returns or
/// throws, no device has work left.
class Executor final : private StepHost {
 public:
  /// Called with each output's index and result before any buffer is written; it throws to refuse.
  using OutputCheck = FunctionRef<void(std::size_t, const Value&)>;

  Executor(const Program& program, const ExecutorOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() override;

  /// Gives each output that is not null a value that owns its elements. A null input takes its default.
  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs, const RunOptions& options);

  /// Writes into the tensors that are not null, once `check` has accepted them all.
  void run_into(std::span<const Value* const> inputs, std::span<const Value* const> buffers,
                OutputCheck check, const RunOptions& options);

 private:
  struct StepState {
    KernelContext context;
    double flops = 0;
    std::vector<std::unique_ptr<Executor>> nested;
  };
  struct SegmentState {
    bool is_shaped = false;
    /// What the watched slots held when it was.
    std::vector<Shape> shapes;
    std::vector<Tensor> values;
    /// The steps that have work in a run.
    std::vector<std::size_t> active;
  };

  void run_subgraph(std::size_t index, std::span<const Value* const> inputs,
                    std::span<Value* const> outputs) override;

  void run_to(MemoryId target, std::span<const Value* const> inputs, std::span<Value* const> outputs,
              const RunOptions& options);
  /// Runs all segments. `place_outputs` binds a segment's outputs once their shapes are known.
  void execute(std::span<const Value* const> inputs, const RunOptions& options,
               FunctionRef<void(const Segment&)> place_outputs);
  void bind_inputs(std::span<const Value* const> inputs);
  void stage_output(SlotId slot);
  void release_results();

  MemoryId memory_of(DeviceId device) const;
  /// Whether steps can use a caller's tensor in that memory as it is.
  bool can_bind(SlotId slot, MemoryId memory) const;
  void await_caller(std::span<const Value* const> values) const;
  /// Copies a tensor between any two memories, and waits for that.
  void copy_now(const Tensor& from, Tensor& to) const;
  void synchronize() const;

  bool is_stale(std::size_t segment) const;
  void reshape(std::size_t segment);
  /// Returns whether the step has work in a run.
  bool reshape_step(std::size_t index);
  /// Leaves the types of the outputs in `rule_outputs_`.
  void call_rule(std::size_t index);
  void apply_rule(std::size_t index);

  void run_segment(const SegmentState& segment);
  void run_steps(std::span<const std::size_t> steps);
  void run_observed(std::size_t index);
  [[noreturn]] void throw_in_current_step(const Error& error) const;

  const Program& program_;
  std::vector<Value> values_;
  /// The arguments of all steps, which their contexts view.
  std::vector<Value*> arguments_;
  std::vector<StepState> steps_;
  std::vector<SegmentState> segments_;
  Workspace workspace_;
  /// One in each memory.
  std::vector<MemoryBlock> scratch_blocks_;
  std::optional<Replayer> replayer_;
  /// Host copies of the inputs that came on a device, but that the host needs.
  std::vector<Tensor> downloaded_;
  /// For each output, where it goes when it cannot go to the caller at once.
  std::vector<Tensor> staging_;

  // Kept between calls of the shape rules, for their capacity.
  std::vector<TypeInfo> rule_types_;
  std::vector<RuleInput> rule_inputs_;
  std::vector<TypeInfo> rule_outputs_;

  const RunOptions* options_ = nullptr;
  std::size_t current_step_ = 0;
};

}  // namespace ferrule::detail
