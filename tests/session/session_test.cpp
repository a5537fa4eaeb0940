// The parts of the public API that exist only in C++. The rest is tested from Python.
#include "errors.hpp"
#include "ferrule/ferrule.hpp"
#include "onnx_bytes.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;
using testing::ElementsAre;

const std::string kModel =
    model(graph({"x"}, {"y", "z"}, {node("Relu", {"x"}, {"y"}), node("Neg", {"x"}, {"z"})}));

class SessionTest : public testing::Test {
 protected:
  Session session{as_bytes(kModel), {.providers = Require{"CPU"}, .intra_threads = 0}};
  std::vector<float> x = {-1, 2};
  NamedValues inputs = {{"x", Tensor::view(x, {2})}};
};

TEST_F(SessionTest, ReturnsTheWantedOutputsInOrder) {
  EXPECT_THAT(session.run(inputs)["y"].tensor().values<float>(), ElementsAre(0, 2));
  const NamedValues outputs = session.run(inputs, {.outputs = {"z", "y"}});
  EXPECT_THAT(outputs[0].tensor().values<float>(), ElementsAre(1, -2));
  EXPECT_EQ(session.run(inputs, {.outputs = {"z"}}).size(), 1);
}

TEST_F(SessionTest, QueuedRunsOutliveTheirSessionAndCarryTheirErrors) {
  std::vector<std::future<NamedValues>> results;
  for (int i = 0; i < 50; ++i) {
    const Tensor own = Tensor::from(std::vector(2, static_cast<float>(i)), {2});
    results.push_back(Session(as_bytes(kModel)).run_async({{"x", own}}, {.outputs = {"z"}}));
  }
  for (int i = 0; i < 50; ++i) EXPECT_THAT(results[i].get()[0].tensor().values<float>(), ElementsAre(-i, -i));
  EXPECT_THAT([&] { session.run_async({}).get(); }, fails_with(ErrorCode::InvalidArgument, "is missing"));
}

TEST(MemoryTest, CopiesOnlyBetweenLikeTensors) {
  Tensor texts = allocate(DataType::String, {2}, {});
  copy_into(Tensor::from<std::string>({"a", "b"}, {2}), texts);
  EXPECT_THAT(texts.values<std::string>(), ElementsAre("a", "b"));
  EXPECT_THAT([&] { copy_into(Tensor::zeros(DataType::String, {3}), texts); },
              fails_with(ErrorCode::InvalidArgument, "string[3]"));
  EXPECT_THAT([] { allocate(DataType::Float32, {1}, {DeviceType::Qnn}); },
              fails_with(ErrorCode::Unsupported, "qnn:0"));
}

TEST_F(SessionTest, AnOutputMayOverwriteAnInput) {
  std::vector<float> z(2);
  session.run_into(inputs, {{"y", Tensor::view(x, {2})}, {"z", Tensor::view(z, {2})}});
  EXPECT_THAT(x, ElementsAre(0, 2));
  EXPECT_THAT(z, ElementsAre(1, -2));
}

TEST_F(SessionTest, RefusesWhatOnlyCppCanPass) {
  const auto invalid = [](const std::string& text) { return fails_with(ErrorCode::InvalidArgument, text); };
  const Tensor remote = Tensor::view(x.data(), DataType::Float32, {2}, {}, {DeviceType::Cuda});
  EXPECT_THAT([&] { session.run({{"x", remote}}); }, invalid("is on cuda:0"));
  EXPECT_THAT([&] { session.run({{"x", inputs["x"]}, {"x", inputs["x"]}}); }, invalid("given twice"));
  EXPECT_THAT([&] { session.run({{"x", Tensor()}}); }, invalid("takes float32[2]"));
  EXPECT_THAT([&] { session.run_into(inputs, {{"y", Tensor::view(std::as_const(x), {2})}}); },
              invalid("writable"));
  EXPECT_THAT([&] { session.run_into(inputs, {{"y", inputs["x"]}}, {.outputs = {"y"}}); }, invalid("Leave"));
  EXPECT_EQ(session.run(inputs).size(), 2);
}

TEST_F(SessionTest, ARunStopsBetweenSteps) {
  const Cancellation cancellation;
  int steps = 0;
  const RunOptions options{.cancellation = cancellation, .on_step = [&](const StepEvent& /*event*/) {
                             ++steps;
                             cancellation.cancel();
                           }};
  EXPECT_THAT([&] { session.run(inputs, options); }, fails_with(ErrorCode::Cancelled));
  EXPECT_EQ(steps, 1);
  EXPECT_THAT([&] { session.run(inputs, {.deadline = std::chrono::steady_clock::now()}); },
              fails_with(ErrorCode::DeadlineExceeded));
  EXPECT_EQ(session.run(inputs).size(), 2);
}

TEST(Session, KeepsNoReferenceToTheModelsBytes) {
  std::string bytes = model(graph({"x"}, {"y"}, {node("Add", {"x", "w"}, {"y"})}) +
                            initializer("w", Tensor::from<float>({1, 2}, {2})));
  const Session session(as_bytes(bytes), Options::cpu_only());
  std::ranges::fill(bytes, 'x');
  EXPECT_THAT(session.run({{"x", Tensor::zeros(DataType::Float32, {2})}})["y"].tensor().values<float>(),
              ElementsAre(1, 2));
}

}  // namespace
}  // namespace ferrule
