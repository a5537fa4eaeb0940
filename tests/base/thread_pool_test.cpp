#include "base/thread_pool.hpp"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "base/cores.hpp"
#include "errors.hpp"

namespace ferrule::detail {
namespace {

using testing::Each;

void expect_each_task_once(const Threads& threads, std::int64_t tasks) {
  std::vector<int> calls(static_cast<std::size_t>(tasks));
  std::vector<std::atomic<int>> inside(threads.count());
  threads.for_each(tasks, [&](std::int64_t task, std::size_t thread) {
    EXPECT_EQ(inside.at(thread)++, 0);
    ++calls[task];
    --inside[thread];
  });
  EXPECT_THAT(calls, Each(1));
}

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (const std::size_t count : {1, 2, 5}) {
    for (const std::int64_t tasks : {0, 1, 2, 7, 1000}) expect_each_task_once(Threads(count), tasks);
  }
}

TEST(ThreadPool, RangesCoverTheItems) {
  for (const std::int64_t items : {0, 1, 5, 33, 1001}) {
    std::vector<int> calls(static_cast<std::size_t>(items));
    Threads(3).for_ranges(items, 5000, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t item = begin; item < end; ++item) ++calls[item];
    });
    EXPECT_THAT(calls, Each(1));
  }
}

TEST(ThreadPool, AWorkerTakesPart) {
  // The first task can end only while another thread runs the second.
  std::atomic<int> started = 0;
  Threads(2).for_each(2, [&](std::int64_t /*task*/, std::size_t /*thread*/) {
    ++started;
    while (started < 2) std::this_thread::yield();
  });
  EXPECT_EQ(started, 2);
}

TEST(ThreadPool, CallersThatFindItBusyDoTheWorkThemselves) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([] {
      for (int job = 0; job < 50; ++job) expect_each_task_once(Threads(3), 20);
    });
  }
  Threads(2).for_each(
      4, [](std::int64_t /*task*/, std::size_t /*thread*/) { expect_each_task_once(Threads(2), 9); });
}

TEST(ThreadPool, AJobTakesOnAWorkerThatAnotherHasLetGo) {
  // More than any other test starts, so that no worker is left.
  constexpr std::int64_t kThreads = 16;
  std::latch occupied(kThreads + 1);
  std::latch leave(1);
  std::jthread other([&] {
    Threads(kThreads).for_each(kThreads, [&](std::int64_t /*task*/, std::size_t /*thread*/) {
      occupied.count_down();
      leave.wait();
    });
  });
  occupied.arrive_and_wait();
  std::latch both(2);
  Threads(2).for_each(3, [&](std::int64_t task, std::size_t /*thread*/) {
    if (task > 0) return both.arrive_and_wait();
    leave.count_down();
    other.join();
  });
  EXPECT_TRUE(both.try_wait());
}

TEST(ThreadPool, AnErrorReachesTheCallerAndThePoolGoesOn) {
  const auto failing = [](std::int64_t task, std::size_t /*thread*/) {
    if (task == 77) throw Error(ErrorCode::InvalidArgument, "task 77");
  };
  EXPECT_THAT([&] { Threads(3).for_each(100, failing); }, fails_with(ErrorCode::InvalidArgument, "task 77"));
  expect_each_task_once(Threads(3), 100);
}

TEST(Cores, TheTightestQuotaOnThePathCounts) {
  const std::filesystem::path root = testing::TempDir() + "ferrule_cgroups";
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("v2", "0::/outer/inner\n");
  write("outer/cpu.max", "250000 100000\n");
  write("outer/inner/cpu.max", "max 100000\n");
  write("v1", "3:memory:/a\n2:cpu,cpuacct:/a\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("unlimited", "0::/elsewhere\n");
  EXPECT_EQ(cgroup_quota(root / "v2", root), 3);
  EXPECT_EQ(cgroup_quota(root / "v1", root), 4);
  EXPECT_EQ(cgroup_quota(root / "unlimited", root), std::nullopt);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace ferrule::detail
