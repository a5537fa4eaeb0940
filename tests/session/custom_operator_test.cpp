// What only an operator in C++ can do. The rest is tested from Python.
#include <stdexcept>

#include "errors.hpp"
#include "ferrule/ferrule.hpp"
#include "onnx_bytes.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;
using testing::ElementsAre;
using Inputs = std::span<const Tensor>;
using Outputs = std::span<Tensor>;

const std::string kModel = model(graph({"x"}, {"y"}, {node("Mine", {"x"}, {"y"})}));

std::vector<ValueType> like_input(std::span<const ValueType> inputs, const AttributeMap& /*attributes*/) {
  return {inputs[0]};
}

std::vector<ValueType> left_open(std::span<const ValueType> inputs, const AttributeMap& /*attributes*/) {
  return {{.dtype = inputs[0].dtype}};
}

class CustomOperatorTest : public testing::Test {
 protected:
  Tensor run(const std::function<void(Inputs, Outputs)>& kernel, decltype(&like_input) rule = like_input) {
    const auto adapted = [&](Inputs inputs, Outputs outputs, const AttributeMap& /*attributes*/) {
      kernel(inputs, outputs);
    };
    const CustomOperator op{.type = "Mine", .shape_rule = rule, .kernel = adapted};
    return Session(as_bytes(kModel), {.custom_operators = {op}}).run({{"x", x}})["y"].tensor();
  }

  Tensor x = Tensor::from<float>({1, 2}, {2});
};

TEST_F(CustomOperatorTest, FillsTheOutputsThatItIsGiven) {
  const std::byte* given = nullptr;
  const Tensor y = run([&](Inputs inputs, Outputs outputs) {
    EXPECT_TRUE(inputs[0].is_read_only());
    std::ranges::reverse_copy(inputs[0].values<float>(), outputs[0].data<float>());
    given = outputs[0].bytes();
  });
  EXPECT_THAT(y.values<float>(), ElementsAre(2, 1));
  EXPECT_EQ(y.bytes(), given);
}

TEST_F(CustomOperatorTest, AResultSharesNoMemory) {
  Tensor kept = Tensor::from<float>({1, 2}, {2});
  const std::vector<std::function<Tensor(Inputs)>> sources = {
      [](Inputs inputs) { return inputs[0]; }, [&](Inputs) { return kept; },
      [&](Inputs) { return Tensor::view(kept.values<float>(), {2}); },
      [&](Inputs) { return Tensor::view(x.bytes(), x.dtype(), x.shape(), std::make_shared<int>()); }};
  for (const auto& source : sources) {
    const Tensor y = run([&](Inputs inputs, Outputs outputs) { outputs[0] = source(inputs); });
    EXPECT_THAT(y.values<float>(), ElementsAre(1, 2));
    EXPECT_NE(y.bytes(), x.bytes());
    EXPECT_NE(y.bytes(), kept.bytes());
    EXPECT_FALSE(y.is_read_only());
  }
}

TEST_F(CustomOperatorTest, AnOpenOutputMustBeAssigned) {
  const auto assign = [](Inputs, Outputs outputs) { outputs[0] = Tensor::from<float>({7}, {1}); };
  EXPECT_THAT(run(assign, left_open).values<float>(), ElementsAre(7));
  EXPECT_THAT([&] { run(assign); }, fails_with(ErrorCode::ProviderFailure, "gave float32[1] for output 0"));
  EXPECT_THAT([&] { run([](Inputs, Outputs) {}, left_open); },
              fails_with(ErrorCode::ProviderFailure, "gave nothing"));
}

TEST_F(CustomOperatorTest, AnyExceptionBecomesAnErrorThatNamesTheNode) {
  const auto throwing = [&](auto thrown) {
    return [this, thrown] { run([&](Inputs, Outputs) { throw decltype(thrown)(thrown); }); };
  };
  EXPECT_THAT(throwing(std::domain_error("odd")),
              fails_with(ErrorCode::InvalidArgument, "kernel failed: odd"));
  EXPECT_THAT(throwing(Error(ErrorCode::Io, "no disk")), fails_with(ErrorCode::Io, "node 'Mine_0'"));
  EXPECT_THAT(throwing(std::bad_alloc()), fails_with(ErrorCode::OutOfMemory, "node 'Mine_0'"));
  EXPECT_THAT(throwing(7), fails_with(ErrorCode::InvalidArgument, "no std::exception"));
}

TEST_F(CustomOperatorTest, BothFunctionsAreRequired) {
  const Options options{.custom_operators = {{.type = "Mine", .shape_rule = like_input}}};
  EXPECT_THAT([&] { return Session(as_bytes(kModel), options); },
              fails_with(ErrorCode::InvalidArgument, "'Mine' needs both"));
}

}  // namespace
}  // namespace ferrule
