#include "runtime/step_costs.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

namespace ferrule::detail {
namespace {

// What it adds to a step to be timed and to pass through the queue, with other threads at its lock.
constexpr StepCosts::Duration kQueueTime{300};

auto steps_in_run(const Program& program, std::size_t segment) {
  return std::views::iota(program.segments[segment].begin, program.segments[segment].end) |
         std::views::filter([&](std::size_t step) { return program.steps[step].kind != StepKind::Shape; });
}

}  // namespace

StepCosts::StepCosts(const Program& program, const StepGraph& graph, std::size_t threads)
    : program_(program),
      graph_(graph),
      threads_(threads),
      steps_(program.steps.size()),
      segments_(program.segments.size()) {
  for (std::size_t segment = 0; segment < segments_.size(); ++segment) weigh(segment);
}

void StepCosts::forget(std::size_t segment) {
  segments_[segment].runs = 0;
  for (const std::size_t step : steps_in_run(program_, segment)) steps_[step].best = Duration::max();
}

bool StepCosts::begin_run(std::size_t segment) {
  SegmentCost& cost = segments_[segment];
  return graph_.chain_count(segment) > 1 && (std::has_single_bit(++cost.runs) || cost.gains);
}

void StepCosts::end_run(std::size_t segment) {
  if (std::has_single_bit(segments_[segment].runs)) weigh(segment);
}

void StepCosts::weigh(std::size_t segment) {
  auto steps = steps_in_run(program_, segment);
  Duration total{};
  Duration longest{};
  Duration overhead = kWorthAThread;
  for (const std::size_t step : steps) steps_[step].start = {};
  for (const std::size_t step : steps) {
    const Duration end = steps_[step].start + steps_[step].best;
    for (const std::size_t next : graph_.successors(step)) {
      if (end < steps_[next].start) continue;
      steps_[next].start = end;
      steps_[next].opener = step;
    }
    total += steps_[step].best;
    longest = std::max(longest, end);
    overhead += kQueueTime;
  }
  for (const std::size_t step : std::views::reverse(steps)) {
    StepCost& cost = steps_[step];
    cost.urgency = cost.worth = cost.best;
    for (const std::size_t next : graph_.successors(step)) {
      cost.urgency = std::max(cost.urgency, cost.best + steps_[next].urgency);
      if (steps_[next].opener == step) cost.worth += steps_[next].worth;
    }
  }
  segments_[segment].gains =
      std::max(longest, total / static_cast<Duration::rep>(threads_)) + overhead < total;
}

}  // namespace ferrule::detail
