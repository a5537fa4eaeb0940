#include <gtest/gtest.h>

#include <random>

#include "session/fake_accelerator.hpp"
#include "session/small_models.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;
using namespace small_models;

/// Of operators that the accelerator has and lacks. The last values are the outputs.
std::string mixed_graph(unsigned seed) {
  constexpr std::array kOperators = {"Neg", "Relu", "Abs", "Tanh", "Add", "Sub"};
  std::mt19937 random(seed);
  Names values = {"x"};
  Names nodes;
  while (values.size() < 40) {
    const std::size_t kind = random() % kOperators.size();
    Names inputs(kind < 4 ? 1 : 2);
    for (std::string& name : inputs) name = values[random() % values.size()];
    nodes.push_back(
        node(kOperators[kind], inputs, {values.emplace_back("v" + std::to_string(values.size()))}));
  }
  return model(graph({"x"}, {values.end() - 8, values.end()}, nodes));
}

TEST(Parallel, HostStepsBesideADevicesKeepTheirBits) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    FakeAccelerator fake;
    Options options = fake.options(Auto{"fake", "cpu"});
    const NamedValues expected = load(mixed_graph(seed), options).run(input_x());
    options.parallel_execution = true;
    options.inter_threads = 3;
    const Session session = load(mixed_graph(seed), options);
    for (int run = 0; run < 4; ++run) {
      for (const auto& [name, value] : session.run(input_x()))
        ASSERT_EQ(floats(value), floats(expected[name])) << "seed " << seed;
    }
    EXPECT_GT(fake.launches, 0);
    EXPECT_TRUE(session.fallback_events().empty());
  }
}

}  // namespace
}  // namespace ferrule
