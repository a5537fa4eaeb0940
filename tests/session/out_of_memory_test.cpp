// Makes each allocation of a call fail in turn.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "allocations.hpp"
#include "ferrule/ferrule.hpp"
#include "network.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;
namespace fs = std::filesystem;

std::size_t live() { return allocations::made - allocations::freed; }

/// Each failure must be survived or be an `OutOfMemory` error, and leak nothing. A call of many allocations
/// has only every `step`th fail. `check` is told whether it succeeded.
template <typename Call, typename Check>
void fail_each_allocation(const Call& call, const Check& check, std::size_t step = 1) {
  call();
  check(true);
  std::size_t errors = 0;
  for (std::size_t number = 1, is_past_the_end = 0; is_past_the_end == 0; number += step) {
    const std::size_t before = live();
    bool has_succeeded = false;
    allocations::failing = allocations::made + number;
    try {
      call();
      has_succeeded = true;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::OutOfMemory) << number << ": " << error.what();
      ++errors;
    }
    is_past_the_end = allocations::failing.exchange(0);
    check(has_succeeded);
    ASSERT_EQ(live(), before) << "after a failure of allocation " << number;
  }
  EXPECT_GT(errors, 20);
}

const Options kOnCpu = Options::cpu_only();

TEST(OutOfMemory, InALoad) {
  const std::string bytes = network();
  fail_each_allocation([&] { const Session session(as_bytes(bytes), kOnCpu); }, [](bool /*has_succeeded*/) {},
                       3);
}

TEST(OutOfMemory, InARun) {
  const std::string bytes = network();
  const Session session(as_bytes(bytes), kOnCpu);
  const NamedValues small = {{"x", wave({1, 3, 20, 20})}};
  const NamedValues large = {{"x", wave({2, 3, 20, 20})}};
  const Tensor expected = session.run(small)["y"].tensor();
  const auto run_both = [&] {
    session.run(small);
    session.run(large);
  };
  fail_each_allocation(run_both, [&](bool /*has_succeeded*/) {
    EXPECT_TRUE(
        std::ranges::equal(session.run(small)["y"].tensor().values<float>(), expected.values<float>()));
    session.trim();
  });
}

TEST(OutOfMemory, InACompile) {
  const fs::path folder = fs::path(testing::TempDir()) / ("ferrule-memory-" + std::to_string(getpid()));
  const fs::path source = folder / "source.onnx";
  const fs::path destination = folder / "compiled.onnx";
  fs::create_directories(folder);
  std::ofstream(source, std::ios::binary)
      << model(graph({"x"}, {"y"}, {node("MatMul", {"x", "w"}, {"y"})}) + initializer("w", wave({2, 200})));
  const ProviderChoice target = "cpu";
  const CompileOptions options{.pack_weights = true};
  fail_each_allocation([&] { compile(source, destination, target, options); },
                       [&](bool has_succeeded) {
                         EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), has_succeeded ? 3 : 1);
                         fs::remove(destination);
                         fs::remove(fs::path(destination).concat(".packed"));
                       },
                       11);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace ferrule
