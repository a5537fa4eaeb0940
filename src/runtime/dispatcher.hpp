#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <vector>

#include "base/errand.hpp"
#include "runtime/step_costs.hpp"

namespace ferrule::detail {

struct StepTiming {
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration{};
  /// 0 for the caller's.
  std::size_t thread = 0;
};

/// Runs each step of a segment as soon as its predecessors have ended, the most urgent first. The calling
/// thread takes part, and borrows workers from the pool only while steps are waiting, so that a step which
/// runs alone finds them idle. It does not allocate.
class Dispatcher {
 public:
  struct Work {
    /// Called for each active step, on any thread that the step allows.
    FunctionRef<void(std::size_t)> run;
    /// If `is_reported`, called on the calling thread some time after each `run` that returned.
    FunctionRef<void(std::size_t, const StepTiming&)> report;
    bool is_reported = false;
  };

  /// `threads` steps may run at once, and each may use `intra` threads.
  Dispatcher(const Program& program, const StepGraph& graph, std::size_t threads, Threads intra);

  /// For when the segment has been reshaped.
  void set_active(std::size_t segment, std::span<const std::size_t> steps);

  /// Returns false, having done nothing, if the steps are better run in order. After an error no step begins,
  /// and the first one is thrown when those that are running have ended.
  bool try_run(std::size_t segment, const Work& work);

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// A thread besides the caller's.
  struct Lane final : Errand {
    enum class State : std::uint8_t { Free, Sent, Working };

    void run() override;

    Dispatcher* dispatcher = nullptr;
    std::size_t thread = 0;
    State state = State::Free;
  };
  struct StepState {
    bool is_active = false;
    /// Its predecessors that have not ended.
    std::size_t pending = 0;
    StepTiming timing;
  };

  void start(const Segment& segment);
  void lead();
  void wind_up();

  // These are called with the lock held.
  void serve(Lane& lane, Lock& lock);
  void perform(std::size_t step, std::size_t thread, Lock& lock);
  void push(std::size_t step);
  std::size_t pop();
  void recruit();
  void withdraw_lanes();
  void await(Lock& lock);
  void wake_caller();

  const Program& program_;
  const StepGraph& graph_;
  StepCosts costs_;
  bool steps_use_threads_;
  const Work* work_ = nullptr;

  std::mutex mutex_;
  std::vector<StepState> steps_;
  std::vector<Lane> lanes_;
  /// A heap of the steps that any thread may begin, and their worth.
  std::vector<std::size_t> ready_;
  StepCosts::Duration backlog_{};
  std::vector<std::size_t> ready_for_caller_;
  /// The steps to report, in the order in which they ended.
  std::vector<std::size_t> ended_;
  std::size_t running_ = 0;
  std::size_t sent_ = 0;
  bool is_stopped_ = false;
  std::exception_ptr error_;
  bool is_caller_waiting_ = false;
  std::atomic<std::uint32_t> signal_{0};
};

}  // namespace ferrule::detail
