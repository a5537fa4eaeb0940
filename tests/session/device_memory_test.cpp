// Sessions on a device whose memory the host cannot read.
#include "errors.hpp"
#include "session/fake_accelerator.hpp"
#include "session/small_models.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;
using namespace small_models;
using testing::ElementsAre;

class DeviceMemoryTest : public testing::Test {
 protected:
  /// The uploads and downloads of one run.
  std::pair<int, int> traffic_of(const Session& session, const NamedValues& inputs,
                                 const RunOptions& options = {}) {
    fake.uploads = fake.downloads = 0;
    outputs = session.run(inputs, options);
    return {fake.uploads, fake.downloads};
  }

  FakeAccelerator fake;
  NamedValues outputs;
  Options required = fake.options(Require{"fake"});
  Options preferred = fake.options(Auto{"fake", "cpu"});
};

TEST_F(DeviceMemoryTest, TheHostCannotReadIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Tensor y = load(negated_sum(), required).run(input_x(), {.output_device = fake.device})["y"].tensor();
  EXPECT_DEATH(std::ignore = *static_cast<const volatile float*>(y.data<float>()) + 1, "");
}

TEST_F(DeviceMemoryTest, AWeightGoesUpOnceAndARunMovesOnlyItsEnds) {
  const Session session =
      load(model(graph({"x"}, {"y"}, {node("Add", {"x", "w"}, {"s"}), node("Mul", {"s", "w"}, {"y"})}) +
                 initializer("w", Tensor::from<float>({10, 20}, {2}))),
           required);
  EXPECT_EQ(fake.uploaded_bytes, 2 * sizeof(float));
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(traffic_of(session, input_x()), std::pair(1, 1));
    EXPECT_THAT(floats(outputs["y"]), ElementsAre(110, 440));
  }
}

TEST_F(DeviceMemoryTest, AValueCrossesOnceHoweverManyReadIt) {
  // x and c each have two readers on the device. The host reads a twice, and returns it too.
  const Session session = load(model(graph({"x"}, {"y", "a"},
                                           {node("Neg", {"x"}, {"a"}), node("Abs", {"a"}, {"b"}),
                                            node("Sub", {"b", "a"}, {"c"}), node("Mul", {"c", "x"}, {"d"}),
                                            node("Add", {"d", "c"}, {"e"}), node("Add", {"e", "a"}, {"y"})})),
                               preferred);
  EXPECT_THAT(providers_of(session.placement()), ElementsAre("fake", "cpu", "cpu", "fake", "fake", "fake"));
  EXPECT_EQ(traffic_of(session, input_x()), std::pair(2, 2));
  EXPECT_THAT(floats(outputs["y"]), ElementsAre(3, 10));
  EXPECT_THAT(floats(outputs["a"]), ElementsAre(-1, -2));
}

TEST_F(DeviceMemoryTest, TwoDevicesMeetOnTheHost) {
  FakeAccelerator other("other", 8);
  fake.operators = {"Add"};
  Options options = fake.options(Auto{"fake", "other"});
  options.registry.register_provider(other.entry());
  const Session session = load(negated_sum(), options);
  EXPECT_EQ(traffic_of(session, input_x()), std::pair(1, 1));
  EXPECT_EQ(std::pair(other.uploads.load(), other.downloads.load()), std::pair(1, 1));
  EXPECT_THAT(floats(outputs["y"]), ElementsAre(-11, -22));
}

TEST_F(DeviceMemoryTest, ShapesAreComputedOnTheHostAlsoUnderRequire) {
  const Session session = load(
      model(graph({}, {"y"},
                  {node("Neg", {"x"}, {"a"}), node("Shape", {"a"}, {"size"}),
                   node("Concat", {"size", "one"}, {"target"}, attribute("axis", field(3, 0))),
                   node("Reshape", {"a", "target"}, {"b"}), node("Relu", {"b"}, {"y"})}) +
            input("x", DataType::Float32, {-1}) + initializer("one", Tensor::from<std::int64_t>({1}, {1}))),
      required);
  EXPECT_EQ(session.provider(), "fake");
  for (const std::size_t size : {3, 100, 1}) {
    EXPECT_EQ(traffic_of(session, input_x(Floats(size, -2))), std::pair(1, 1));
    EXPECT_EQ(outputs["y"].tensor().shape(), Shape({static_cast<std::int64_t>(size), 1}));
    EXPECT_EQ(floats(outputs["y"]), Floats(size, 2));
  }
  EXPECT_EQ(traffic_of(session, input_x({})), std::pair(0, 0));
}

TEST_F(DeviceMemoryTest, ValuesStayOnItAcrossASizeThatDependsOnData) {
  const Session session = load(
      model(graph({"x"}, {"y", "z"},
                  {node("Relu", {"x"}, {"a"}), node("NonZero", {"a"}, {"places"}),
                   node("Cast", {"places"}, {"b"}, attribute("to", field(3, 1))), node("Neg", {"b"}, {"z"}),
                   node("ReduceSum", {"z"}, {"c"}), node("Add", {"a", "c"}, {"y"})})),
      preferred);
  EXPECT_EQ(traffic_of(session, input_x({-1, 5})), std::pair(3, 3));
  EXPECT_THAT(floats(outputs["y"]), ElementsAre(-1, 4));
  EXPECT_THAT(run_y(session, {3, 5}), ElementsAre(2, 4));
  EXPECT_THAT(run_y(session, {-3, -5}), ElementsAre(0, 0));
}

TEST_F(DeviceMemoryTest, AnUnknownOperatorsResultComesBackFromIt) {
  fake.operators.insert("Unheard");
  const Session session =
      load(model(graph({"x"}, {"y"}, {node("Neg", {"x"}, {"a"}), node("Unheard", {"a"}, {"y"})})), required);
  EXPECT_EQ(traffic_of(session, input_x()), std::pair(1, 1));
  EXPECT_THAT(floats(outputs["y"]), ElementsAre(-1, -2));
}

TEST_F(DeviceMemoryTest, ABranchRunsOnIt) {
  const auto branch = [](const std::string& name, const std::string& type) {
    return attribute(name, field(6, graph({}, {name}, {node(type, {"a"}, {name})})));
  };
  const Session session = load(
      model(
          graph({"x"}, {"y"},
                {node("Add", {"x", "x"}, {"a"}),
                 node("If", {"flag"}, {"y"}, branch("then_branch", "Neg") + branch("else_branch", "Relu"))}) +
          input("flag", DataType::Bool, {})),
      preferred);
  for (const bool flag : {true, false, true}) {
    NamedValues inputs = input_x({-1, 2});
    inputs.add("flag", Tensor::from<bool>({flag}, {}));
    fake.launches = 0;
    EXPECT_EQ(floats(session.run(inputs)["y"]), flag ? Floats({2, -4}) : Floats({0, 4}));
    EXPECT_EQ(fake.launches, 2);
  }
}

TEST_F(DeviceMemoryTest, TheCallersTensorsMayStayOnIt) {
  const Session session = load(negated_sum(), required);
  EXPECT_EQ(traffic_of(session, input_x(), {.output_device = fake.device}), std::pair(1, 0));
  const Tensor there = outputs["y"].tensor();
  EXPECT_THAT(fake.peek(there), ElementsAre(-11, -22));
  EXPECT_EQ(traffic_of(session, {{"x", there}}), std::pair(0, 1));
  EXPECT_THAT(floats(outputs["y"]), ElementsAre(1, 2));
  session.run_into(input_x({0, 0}), {{"y", there}});
  EXPECT_THAT(fake.peek(there), ElementsAre(-10, -20));
  session.run_into({{"x", there}}, {{"y", there}});
  EXPECT_THAT(fake.peek(there), ElementsAre(0, 0));
}

TEST_F(DeviceMemoryTest, ReportsNameTheDeviceAndTheBytesMoved) {
  const Session session = load(negated_sum(), required);
  const std::vector<StepInfo> steps = session.steps();
  std::vector<std::string> seen;
  session.run(
      input_x(), {.on_step = [&](const StepEvent& event) {
        const StepInfo& step = steps.at(event.step);
        seen.push_back(step.kernel + " " + to_string(step.device) + " " + std::to_string(event.bytes));
      }});
  EXPECT_THAT(seen, ElementsAre("upload custom:7:0 8", "add custom:7:0 0", "neg custom:7:0 0",
                                "download custom:7:0 8"));
}

TEST_F(DeviceMemoryTest, AllOfItGoesWithTheSession) {
  run_y(load(negated_sum(), required));
  EXPECT_EQ(fake.live_allocations, 0);
}

}  // namespace
}  // namespace ferrule
