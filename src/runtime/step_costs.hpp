#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "runtime/step_graph.hpp"

namespace ferrule::detail {

/// What the times of earlier runs say about sharing a segment's steps among threads. They are measured, since
/// neither flops nor bytes tell the cost of a tree ensemble or of a vendor's region.
class StepCosts {
 public:
  using Duration = std::chrono::nanoseconds;

  /// Less work than this is done sooner than another thread has woken and fetched its inputs.
  static constexpr Duration kWorthAThread = std::chrono::microseconds(20);

  /// Until a step has been timed, it counts as worth a thread.
  StepCosts(const Program& program, const StepGraph& graph, std::size_t threads);

  /// For when the segment's shapes have changed. What was concluded holds until its next run has ended.
  void forget(std::size_t segment);

  /// Counts a run of the segment, and says whether its steps should be shared and timed. A segment that gains
  /// nothing is still timed again, ever more rarely.
  bool begin_run(std::size_t segment);
  void record(std::size_t step, Duration time) { steps_[step].best = std::min(steps_[step].best, time); }
  /// For when every step of the segment has been recorded.
  void end_run(std::size_t segment);

  /// The time of the longest path from the step's start to the end of its segment.
  Duration urgency(std::size_t step) const { return steps_[step].urgency; }
  /// The time of the step and of all that would be waiting for it alone.
  Duration worth(std::size_t step) const { return steps_[step].worth; }

 private:
  struct StepCost {
    Duration best = kWorthAThread;
    Duration urgency{};
    Duration worth{};
    /// With a thread for every step: when this one would start, and which predecessor would end last.
    Duration start{};
    std::size_t opener = 0;
  };
  struct SegmentCost {
    /// Since its shapes changed.
    std::size_t runs = 0;
    bool gains = false;
  };

  void weigh(std::size_t segment);

  const Program& program_;
  const StepGraph& graph_;
  std::size_t threads_;
  std::vector<StepCost> steps_;
  std::vector<SegmentCost> segments_;
};

}  // namespace ferrule::detail
