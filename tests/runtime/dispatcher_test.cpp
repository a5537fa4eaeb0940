// Steps meet by waiting for each other, so a test that lacks a thread hangs and none depends on timing.
#include <atomic>
#include <latch>
#include <set>
#include <thread>

#include "errors.hpp"
#include "runtime/sketch.hpp"

namespace ferrule::detail {
namespace {

using enum SketchStep::Kind;
using Results = std::vector<std::vector<std::uint32_t>>;

class Running {
 public:
  explicit Running(const Sketch& sketch, std::size_t inter = 2, std::size_t intra = 1)
      : program_(build_sketch(sketch)),
        executor_(program_, {.threads = Threads(intra), .inter_threads = inter}) {}

  Results run(const RunOptions& options = {}, std::int64_t count = 4) {
    const Value input = ramp(count);
    std::vector<Value> values(program_.outputs.size());
    std::vector<Value*> outputs(values.size());
    std::ranges::transform(values, outputs.begin(), [](Value& value) { return &value; });
    executor_.run(std::array{&input}, outputs, options);
    Results results;
    for (const Value& value : values) {
      const std::span<const std::uint32_t> elements = value.tensor().values<std::uint32_t>();
      results.emplace_back(elements.begin(), elements.end());
    }
    return results;
  }

 private:
  Program program_;
  Executor executor_;
};

SketchStep calling(std::vector<std::size_t> inputs, const std::function<void()>& body,
                   SketchStep::Kind kind = Mix) {
  return {std::move(inputs), kind, 1, [body](const KernelContext& /*context*/) { body(); }};
}

/// Returns only if that many threads take part in a job.
void fill_job(const KernelContext& context, std::int64_t threads) {
  std::latch all(threads);
  context.threads().for_each(threads,
                             [&](std::int64_t /*task*/, std::size_t /*thread*/) { all.arrive_and_wait(); });
}

TEST(Dispatcher, RandomGraphsGiveTheBitsOfARunInOrder) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    Sketch sketch = random_sketch(seed);
    Running in_order(sketch, 1);
    // Lets the other threads in, also where they have no core of their own.
    for (std::size_t step = seed % 5; step < sketch.size(); step += 5)
      sketch[step].hook = [](const KernelContext& /*context*/) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      };
    Running parallel(sketch, 2 + seed % 3, 1 + seed / 3 % 2 * 3);
    for (const std::int64_t count : {50, 50, 50, 0, 7, 120})
      ASSERT_EQ(parallel.run({}, count), in_order.run({}, count)) << "seed " << seed;
  }
}

TEST(Dispatcher, CallersShareThePool) {
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (unsigned seed = 3; seed < 6; ++seed) {
    callers.emplace_back([seed] {
      const Sketch sketch = random_sketch(seed);
      const Results expected = Running(sketch, 1).run({}, 500);
      Running parallel(sketch, 3, 2);
      for (int run = 0; run < 10; ++run) EXPECT_EQ(parallel.run({}, 500), expected);
    });
  }
}

TEST(Dispatcher, AsManyStepsRunAtOnceAsThereAreThreads) {
  std::latch three(3);
  std::atomic<int> begun = 0;
  const SketchStep branch = calling({0}, [&] {
    if (begun++ < 3) three.arrive_and_wait();
  });
  std::set<std::size_t> threads;
  Running(Sketch(9, branch), 3).run({.on_step = [&](const StepEvent& event) {
    threads.insert(event.thread);
  }});
  EXPECT_THAT(threads, testing::ElementsAre(0, 1, 2));
}

TEST(Dispatcher, AChainGoesOnBesideAStepThatHasNotEnded) {
  std::latch chain_ended(1);
  Running running({calling({0}, [&] { chain_ended.wait(); }), {{0}}, {{2}}, {{3}}, calling({4}, [&] {
                     chain_ended.count_down();
                   })});
  EXPECT_EQ(running.run().size(), 2);
}

TEST(Dispatcher, AStepThatRunsAloneHasAllItsThreads) {
  for (int round = 0; round < 20; ++round) {
    std::latch both(2);
    const SketchStep branch = calling({1}, [&] { both.arrive_and_wait(); });
    const auto fill = [](const KernelContext& context) { fill_job(context, 4); };
    EXPECT_EQ(Running({{{0}, Mix, 1, fill}, branch, branch, {{2, 3}, Mix, 1, fill}}, 2, 4).run().size(), 1);
  }
}

TEST(Dispatcher, StepsThatRunAtOnceSplitTheirThreads) {
  std::latch all(4);
  const auto meet = [&](const KernelContext& context) {
    context.threads().for_each(2,
                               [&](std::int64_t /*task*/, std::size_t /*thread*/) { all.arrive_and_wait(); });
  };
  const auto start_pool = [](const KernelContext& context) { fill_job(context, 4); };
  EXPECT_EQ(Running({{{0}, Mix, 1, start_pool}, {{1}, Mix, 1, meet}, {{1}, Mix, 1, meet}}, 2, 4).run().size(),
            2);
}

TEST(Dispatcher, DeviceStepsDynamicStepsAndReportsStayWithTheCaller) {
  const auto expect_caller = [caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
  };
  for (const SketchStep::Kind kind : {OnDevice, Dynamic}) {
    std::latch both(2);
    const auto meet = [&] { both.arrive_and_wait(); };
    const auto meet_on_caller = [&] {
      expect_caller();
      meet();
    };
    std::vector<std::size_t> reported;
    const auto on_step = [&](const StepEvent& event) {
      expect_caller();
      reported.push_back(event.step);
    };
    Running({calling({0}, meet), {{1}}, calling({0}, meet_on_caller, kind)}).run({.on_step = on_step});
    EXPECT_THAT(reported, testing::UnorderedElementsAre(0, 1, 2));
  }
}

TEST(Dispatcher, AWorkersErrorNamesItsNodeAndItsProvider) {
  std::latch both(2);
  std::atomic<bool> is_broken = true;
  const auto meet = [&] {
    if (is_broken) both.arrive_and_wait();
  };
  const auto break_down = [&] {
    meet();
    if (is_broken) fail(ErrorCode::ProviderFailure, "it broke");
  };
  Running running({calling({0}, meet, OnDevice), calling({0}, break_down),
                   calling({2}, [&] { EXPECT_FALSE(is_broken); })});
  EXPECT_THAT([&] { running.run(); },
              testing::Throws<ProviderFault>(testing::AllOf(
                  testing::Property(&ProviderFault::provider, 1),
                  testing::Property(&Error::what, testing::ContainsRegex("node 'step1'.*it broke")))));
  is_broken = false;
  EXPECT_EQ(running.run(), Running({{{0}}, {{0}}, {{2}}}, 1).run());
}

TEST(Dispatcher, AFailingReportWaitsForTheStepsThatAreRunning) {
  std::latch both(2);
  std::latch reported(1);
  bool has_ended = false;
  const auto outlast = [&] {
    both.arrive_and_wait();
    reported.wait();
    has_ended = true;
  };
  const auto refuse = [&](const StepEvent& /*event*/) {
    reported.count_down();
    throw std::runtime_error("refused");
  };
  Running running({calling({0}, [&] { both.arrive_and_wait(); }, OnDevice), calling({0}, outlast)});
  EXPECT_THROW(running.run({.on_step = refuse}), std::runtime_error);
  EXPECT_TRUE(has_ended);
}

TEST(Dispatcher, NoStepBeginsAfterACancellationOrADeadline) {
  const Cancellation cancellation;
  std::latch both(2);
  const SketchStep cancelling = calling({0}, [&] {
    both.arrive_and_wait();
    cancellation.cancel();
  });
  const auto never = [] { ADD_FAILURE(); };
  Running running({cancelling, cancelling, calling({1}, never), calling({2}, never)});
  EXPECT_THAT([&] { running.run({.cancellation = cancellation}); }, fails_with(ErrorCode::Cancelled));
  EXPECT_THAT([&] { running.run({.deadline = std::chrono::steady_clock::now()}); },
              fails_with(ErrorCode::DeadlineExceeded));
}

}  // namespace
}  // namespace ferrule::detail
