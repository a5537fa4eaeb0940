#include <gtest/gtest.h>

#include <thread>

#include "ferrule/ferrule.hpp"
#include "network.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;

TEST(SharedSession, EightThreadsWithMixedShapesGetTheResultsOfOne) {
  constexpr int kShapes = 3;
  const std::string bytes = network();
  const Session alone(as_bytes(bytes), Options::cpu_only());
  std::vector<NamedValues> inputs;
  std::vector<Tensor> expected;
  for (std::int64_t batch = 1; batch <= kShapes; ++batch)
    expected.push_back(
        alone.run(inputs.emplace_back(NamedValues{{"x", wave({batch, 3, 20, 20})}}))["y"].tensor());

  const Session shared(as_bytes(bytes),
                       {.providers = Require("cpu"), .intra_threads = 2, .memory_limit = 1U << 24U});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 3; ++round) {
        const int shape = (thread + round) % kShapes;
        EXPECT_TRUE(std::ranges::equal(shared.run(inputs[shape])["y"].tensor().values<float>(),
                                       expected[shape].values<float>()));
        if (thread == round) shared.trim();
        EXPECT_EQ(shared.provider(), "cpu");
      }
    });
  }
}

}  // namespace
}  // namespace ferrule
