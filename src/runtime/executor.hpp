#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "runtime/boundary.hpp"
#include "runtime/direct_writes.hpp"
#include "runtime/replay.hpp"
#include "runtime/reshaper.hpp"
#include "runtime/stops.hpp"

namespace ferrule::detail {

class Dispatcher;
struct StepTiming;

struct ExecutorOptions {
  Threads threads;
  /// If set, runs are replayed from a recording, which the program must allow.
  Replayer::FailureHandler on_replay_failure{};
  /// How many steps may run at once.
  std::size_t inter_threads = 1;
};

/// One caller's state for running a program: its values, plans and memory. It stays usable after an error.
/// The caller's tensors may be on the host or on any of the program's devices, and when a run returns or
/// throws, no device has work left.
class Executor {
 public:
  /// Called with each output's index and result before any buffer is written; it throws to refuse.
  using OutputCheck = FunctionRef<void(std::size_t, const Value&)>;

  Executor(const Program& program, const ExecutorOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Gives each output that is not null a value that owns its elements. A null input takes its default.
  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs, const RunOptions& options);

  /// Writes into the tensors that are not null, once `check` has accepted them all.
  void run_into(std::span<const Value* const> inputs, std::span<const Value* const> buffers,
                OutputCheck check, const RunOptions& options);

 private:
  void run_to(MemoryId target, std::span<const Value* const> inputs, std::span<Value* const> outputs,
              const RunOptions& options);
  void run_subgraph(std::size_t step, std::size_t index, std::span<const Value* const> inputs,
                    std::span<Value* const> outputs);
  /// Runs all segments. `place_outputs` binds a segment's outputs once their shapes are known.
  void execute(std::span<const Value* const> inputs, const RunOptions& options,
               FunctionRef<void(const Segment&)> place_outputs);

  void reshape(std::size_t segment);
  void run_segment(std::size_t segment);
  void run_steps(std::span<const std::size_t> steps);
  void run_step(std::size_t index);
  /// Returns false, having done nothing, if the segment's steps are better run in order.
  bool run_in_parallel(std::size_t segment);
  /// Like `run_step`, but it stops if the run must, and waits for a device if the step is to be reported.
  void run_observed(std::size_t index);
  void await_device(const Step& step) const { program_.memories[step.memory].device->synchronize(); }
  void report(std::size_t index, const StepTiming& timing);

  const Program& program_;
  ExecutorOptions nested_options_;
  /// This and the dispatcher are null unless steps may run at once.
  std::unique_ptr<const StepGraph> graph_;
  Frame frame_;
  Workspace workspace_;
  Reshaper reshaper_;
  Boundary boundary_;
  DirectWrites direct_writes_;
  /// For each output of `run_into`, whether it has yet to be copied to its buffer.
  std::vector<bool> is_staged_;
  std::optional<Replayer> replayer_;
  std::unique_ptr<Dispatcher> dispatcher_;
  /// By step and subgraph; each is made when it first runs.
  std::vector<std::vector<std::unique_ptr<Executor>>> nested_;
  /// Those of the present run.
  const RunOptions* options_ = nullptr;
};

}  // namespace ferrule::detail
