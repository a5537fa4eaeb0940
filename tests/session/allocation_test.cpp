#include <gtest/gtest.h>

#include "allocations.hpp"
#include "ferrule/ferrule.hpp"
#include "network.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;

template <typename Body>
std::size_t allocations_in(const Body& body) {
  const std::size_t before = allocations::made;
  body();
  return allocations::made - before;
}

TEST(Allocation, AWarmRunIntoAllocatesNothing) {
  const std::string bytes = network();
  const NamedValues inputs = {{"x", wave({2, 3, 20, 20})}};
  for (const bool optimize : {false, true}) {
    for (const int threads : {1, 3}) {
      const Session session(as_bytes(bytes), {.intra_threads = threads, .optimize = optimize});
      const NamedValues outputs = {{"y", Tensor::zeros(DataType::Float32, {2, 256, 1})}};
      const auto run = [&] { session.run_into(inputs, outputs); };
      EXPECT_GT(allocations_in(run), 0);
      EXPECT_EQ(allocations_in(run), 0);
      EXPECT_TRUE(std::ranges::equal(outputs["y"].tensor().values<float>(),
                                     session.run(inputs)["y"].tensor().values<float>()));
      EXPECT_EQ(allocations_in(run), 0);
    }
  }
}

TEST(Allocation, AWarmPreparedRunAllocatesNothing) {
  const std::string bytes = network();
  PreparedRun fixed = Session(as_bytes(bytes), {.dimension_overrides = {{"n", 2}}}).prepare();
  fixed.run();
  EXPECT_EQ(allocations_in([&] { fixed.run(); }), 0);
}

TEST(Allocation, AWarmParallelRunAllocatesNothing) {
  const std::string bytes =
      model(graph({}, {"y", "z"}, {node("MatMul", {"x", "x"}, {"y"}), node("Erf", {"x"}, {"z"})}) +
            input("x", DataType::Float32, {256, 256}));
  PreparedRun fixed = Session(as_bytes(bytes), {.parallel_execution = true, .inter_threads = 2}).prepare();
  fixed.run();
  for (int run = 0; run < 10; ++run) EXPECT_EQ(allocations_in([&] { fixed.run(); }), 0);
}

TEST(Allocation, NorDoesOneOfSeveralSegments) {
  const std::string bytes = model(graph({"x"}, {"y"},
                                        {node("Neg", {"x"}, {"t"}), node("Abs", {"shape"}, {"target"}),
                                         node("Reshape", {"t", "target"}, {"y"})}) +
                                  input("shape", DataType::Int64, {2}));
  const Session session(as_bytes(bytes));
  const NamedValues inputs = {{"x", wave({2})}, {"shape", Tensor::from<std::int64_t>({-2, 1}, {2})}};
  const NamedValues outputs = {{"y", Tensor::zeros(DataType::Float32, {2, 1})}};
  session.run_into(inputs, outputs);
  EXPECT_EQ(allocations_in([&] { session.run_into(inputs, outputs); }), 0);
}

}  // namespace
}  // namespace ferrule
