#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer.hpp"
#include "base/function_ref.hpp"
#include "ir/shape_context.hpp"
#include "runtime/program.hpp"
#include "runtime/workspace.hpp"

namespace ferrule::detail {

/// One caller's state for running a program: its values, plans and memory. It stays usable after an error.
class Executor final : private StepHost {
 public:
  /// Called with each output's index and result before any buffer is written; it throws to refuse.
  using OutputCheck = FunctionRef<void(std::size_t, const Value&)>;

  Executor(const Program& program, Threads share);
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

  /// Runs all segments. `place_outputs` binds a segment's outputs once their shapes are known.
  void execute(std::span<const Value* const> inputs, const RunOptions& options,
               FunctionRef<void(const Segment&)> place_outputs);
  void bind_inputs(std::span<const Value* const> inputs);
  void stage_output(SlotId slot);
  void release_results();

  bool is_stale(std::size_t segment) const;
  void reshape(std::size_t segment);
  /// Returns whether the step has work in a run.
  bool reshape_step(std::size_t index);
  /// Leaves the types of the outputs in `rule_outputs_`.
  void call_rule(std::size_t index);
  void apply_rule(std::size_t index);

  void run_steps(const SegmentState& segment);
  void run_observed(std::size_t index);
  [[noreturn]] void throw_in_current_step(const Error& error) const;

  const Program& program_;
  std::vector<Value> values_;
  /// The arguments of all steps, which their contexts view.
  std::vector<Value*> arguments_;
  std::vector<StepState> steps_;
  std::vector<SegmentState> segments_;
  Workspace workspace_;
  Buffer scratch_buffer_;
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
