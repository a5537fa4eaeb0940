#include "runtime/memory_plan.hpp"

#include <gtest/gtest.h>

#include <random>

#include "base/buffer.hpp"

namespace ferrule::detail {
namespace {

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain;
  for (std::size_t step = 0; step < 100; ++step) chain.push_back({step, step + 1, 1024});
  EXPECT_EQ(plan_memory(chain).size, 2048);
}

TEST(MemoryPlan, NeighbouringGapsAreJoined) {
  const std::vector<Lifetime> lifetimes = {{0, 0, 64}, {0, 1, 64}, {0, 0, 64}, {0, 2, 64}, {2, 2, 192}};
  EXPECT_EQ(plan_memory(lifetimes).size, 256);
}

TEST(MemoryPlan, ValuesThatMeetShareNoByte) {
  std::mt19937 random(7);
  for (int round = 0; round < 50; ++round) {
    std::vector<Lifetime> lifetimes;
    for (int i = 0; i < 60; ++i) {
      const std::size_t first = random() % 40;
      lifetimes.push_back({first, first + random() % 8, random() % 4 == 0 ? 0 : random() % 5000});
    }
    const MemoryPlan plan = plan_memory(lifetimes);
    for (std::size_t a = 0; a < lifetimes.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % kAlignment, 0);
      ASSERT_LE(plan.offsets[a] + lifetimes[a].size, plan.size);
      for (std::size_t b = 0; b < a; ++b) {
        const bool meet = lifetimes[a].first <= lifetimes[b].last && lifetimes[b].first <= lifetimes[a].last;
        const bool share = std::max(plan.offsets[a], plan.offsets[b]) <
                           std::min(plan.offsets[a] + lifetimes[a].size, plan.offsets[b] + lifetimes[b].size);
        ASSERT_FALSE(meet && share);
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::detail
