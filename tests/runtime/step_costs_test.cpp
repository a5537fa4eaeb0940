#include "runtime/step_costs.hpp"

#include <gtest/gtest.h>

#include "runtime/sketch.hpp"

namespace ferrule::detail {
namespace {

using std::chrono::microseconds;

struct Timed {
  Timed(const Sketch& sketch, std::vector<int> step_times)
      : program(build_sketch(sketch)), times(std::move(step_times)) {
    costs.forget(0);
  }

  /// Returns how many of the runs were shared.
  int run(int runs) {
    int shared = 0;
    for (int run = 0; run < runs; ++run) {
      if (!costs.begin_run(0)) continue;
      ++shared;
      for (std::size_t step = 0; step < times.size(); ++step) costs.record(step, microseconds(times[step]));
      costs.end_run(0);
    }
    return shared;
  }

  Program program;
  std::vector<int> times;
  StepGraph graph{program, 2};
  StepCosts costs{program, graph, 2};
};

const Sketch kDiamond = {{{0}}, {{0}}, {{1, 2}}};

TEST(StepCosts, OnlyASegmentThatGainsIsSharedInEveryRun) {
  EXPECT_EQ(Timed(kDiamond, {1000, 1000, 1}).run(100), 100);
  EXPECT_EQ(Timed(kDiamond, {1000, 5, 1000}).run(100), 7);
  EXPECT_EQ(Timed(kDiamond, {5, 5, 5}).run(100), 7);
  EXPECT_EQ(Timed({{{0}}, {{1}}, {{1, 2}}}, {1000, 1000, 1000}).run(100), 0);
}

TEST(StepCosts, ASlowFirstRunAndFormerShapesAreForgotten) {
  Timed timed(kDiamond, {1000, 1000, 1});
  timed.run(1);
  timed.times = {5, 5, 1};
  EXPECT_EQ(timed.run(6), 2);
  timed.times = {1000, 1000, 1};
  timed.costs.forget(0);
  EXPECT_EQ(timed.run(6), 6);
}

TEST(StepCosts, ASmallStepIsWorthWhatWaitsForItAlone) {
  Timed timed({{{0}}, {{1}}, {{0}}, {{2, 3}}}, {1, 500, 2, 100});
  timed.run(1);
  EXPECT_EQ(timed.costs.worth(0), microseconds(601));
  EXPECT_EQ(timed.costs.worth(2), microseconds(2));
  EXPECT_EQ(timed.costs.urgency(2), microseconds(102));
}

}  // namespace
}  // namespace ferrule::detail
