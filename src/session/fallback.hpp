// Building a model again, without a provider that failed.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/provider_fault.hpp"
#include "session/model_source.hpp"
#include "session/runner.hpp"
#include "session/selection.hpp"

namespace ferrule::detail {

/// What a session runs from one fallback to the next.
struct Stage {
  Stage(Model& model, const Options& options, Selection selection, Threads threads);

  Runner runner;
  const std::vector<Loss> losses;
  /// As inference refined it.
  const ModelInfo info;
  /// No other provider could take over.
  const bool is_last;
  /// How many steps the earlier stages had.
  std::size_t first_step = 0;
};

/// Runs a model on those of the selected providers that have not failed. Any number of threads may use it.
/// It never throws a `ProviderFault`, and the errors that end its options list every cause.
class Fallback {
 public:
  /// One call of a session.
  struct Run {
    FunctionRef<void(Stage&)> attempt;
    /// Runs the inputs on a stage that is not current yet. True if that has completed the call.
    FunctionRef<bool(Stage&)> try_out;
    /// Says why it cannot be tried again on a new runner, if that is so.
    FunctionRef<std::optional<std::string>(const Runner&)> why_no_retry;
  };

  /// The source is kept only for as long as a stage is not the last.
  Fallback(ModelSource source, const Options& options, Threads threads);

  /// Attempts the run on the current stage, and after a provider's fault on the next. The current one stays
  /// if no next one can be built or gets through the run, or if that shows the inputs to be at fault.
  void run(const Run& run);

  void trim() { current_stage()->runner.trim(); }

  std::shared_ptr<const Stage> current() const { return current_stage(); }
  /// Those of all stages so far.
  std::vector<StepInfo> all_steps() const;

 private:
  struct Recipe {
    ModelSource source;
    Options options;
  };

  std::shared_ptr<Stage> current_stage() const;
  /// Returns the stage after `failed`, which it builds unless another thread has, or null if trying that
  /// out has completed the run.
  std::shared_ptr<Stage> move_on(const Stage& failed, const ProviderFault& fault, const Run& run);
  std::shared_ptr<Stage> rebuild(std::vector<Loss>& losses, ErrorCode code);
  void begin(const std::shared_ptr<Stage>& stage);

  const Threads threads_;
  /// Guards the next three. A build calls the user's code, so what only reads the session never waits for it.
  std::recursive_mutex build_mutex_;
  bool is_moving_ = false;
  /// A stage whose trial was stopped. Building it again would outlast the next run's deadline too.
  std::shared_ptr<Stage> untried_;
  std::optional<Recipe> recipe_;
  // `leaf_mutex(this)` guards the next two.
  std::shared_ptr<Stage> current_;
  std::vector<StepInfo> earlier_steps_;
  /// The current stage once it is the last, which runs reach without a lock.
  std::atomic<Stage*> last_ = nullptr;
};

}  // namespace ferrule::detail
