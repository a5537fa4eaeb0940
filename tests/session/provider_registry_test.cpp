// The public registry, and what Ferrule does with a provider of the user's.
#include "errors.hpp"
#include "session/fake_accelerator.hpp"
#include "session/small_models.hpp"

namespace ferrule {
namespace {

using namespace onnx_bytes;
using namespace small_models;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

auto invalid(const std::string& text) { return fails_with(ErrorCode::InvalidArgument, text); }

class ProviderRegistryTest : public WarningsTest {
 protected:
  ProviderRegistryTest() { registry.set_priority({own, cpu}); }

  std::vector<ProviderId> candidates(const NodeInfo& node) const {
    std::vector<ProviderId> ids;
    for (const ProviderCandidate& candidate : registry.candidates_for(node))
      ids.push_back(candidate.provider);
    return ids;
  }

  FakeAccelerator fake{"Fake"};
  ProviderRegistry registry;
  ProviderId cpu = registry.find("CPU").value();
  ProviderId own = registry.register_provider(fake.entry());
  const ValueType image{.dtype = DataType::Float32, .shape = {{{.symbol = "n"}, {3}, {3}, {3}}}};
};

TEST_F(ProviderRegistryTest, TheDefaultOrderIsTheDefaultSelectionAndRegisteringAppends) {
  ProviderRegistry fresh;
  const ProviderRegistry copy = fresh;
  const ProviderId id = fresh.register_provider(fake.entry());
  std::vector<std::string> expected;
  const Auto standard = std::get<Auto>(default_providers());
  for (const ProviderChoice& choice : standard.providers) expected.push_back(choice.name);
  expected.emplace_back("fake");
  std::vector<std::string> order;
  for (const ProviderId each : fresh.priority()) order.push_back(fresh.get(each).name);
  EXPECT_EQ(order, expected);
  EXPECT_EQ(fresh.find(" FAKE"), id);
  EXPECT_EQ(copy.find("fake"), std::nullopt);
}

TEST_F(ProviderRegistryTest, ARefusedChangeChangesNothing) {
  EXPECT_THAT([&] { registry.get(99); }, invalid("id 99"));
  EXPECT_THAT([&] { registry.set_priority({cpu, 99}); }, invalid("id 99"));
  EXPECT_THAT([&] { registry.set_priority({cpu, cpu}); }, invalid("'cpu' twice"));
  EXPECT_THAT([&] { registry.register_provider(fake.entry()); }, invalid("'Fake' already"));
  EXPECT_THAT([&] { registry.register_provider({.name = " ", .start = fake.entry().start}); },
              invalid("needs a name"));
  EXPECT_THAT([&] { registry.register_provider({.name = "idle"}); }, invalid("`start`"));
  EXPECT_THAT(registry.priority(), ElementsAre(own, cpu));
  EXPECT_EQ(registry.size(), own + 1);
}

TEST_F(ProviderRegistryTest, ItsOrderCountsUnlessTheSessionNamesProviders) {
  EXPECT_EQ(load(negated_sum(), {.registry = registry}).provider(), "fake");
  EXPECT_EQ(load(negated_sum(), {.providers = Auto{"cpu", "fake"}, .registry = registry}).provider(), "cpu");
  registry.set_priority({cpu});
  EXPECT_EQ(load(negated_sum(), {.registry = registry}).provider(), "cpu");
  EXPECT_EQ(load(negated_sum(), {.providers = Require{"fake"}, .registry = registry}).provider(), "fake");
}

TEST_F(ProviderRegistryTest, LosingARegisteredProviderWarns) {
  fake.failure = FakeAccelerator::Failure::Start;
  fake.failure_code = ErrorCode::NotFound;
  EXPECT_EQ(load(negated_sum(), {.registry = registry}).provider(), "cpu");
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("the fake provider cannot start")));
}

TEST_F(ProviderRegistryTest, CandidatesComeInOrderWithTheirAnswers) {
  const NodeInfo relu{.op_type = "Relu", .domain = "ai.onnx", .opset = 18, .inputs = {image}};
  EXPECT_THAT(candidates(relu), ElementsAre(own, cpu));
  EXPECT_EQ(registry.candidates_for(relu)[0].support.cost.value().launch_seconds, 0.5);
  EXPECT_FALSE(registry.candidates_for(relu)[1].support.cost);
  EXPECT_THAT(candidates({.op_type = "Relu", .opset = 18, .inputs = {{.dtype = DataType::Float64}}}),
              ElementsAre(cpu));
  EXPECT_THAT(candidates({.op_type = "Gelu", .opset = 17, .inputs = {image}}), IsEmpty());
  EXPECT_THAT(registry.candidates_for({.op_type = "Conv", .opset = 18, .inputs = {image, image}})
                  .at(0)
                  .support.layouts,
              ElementsAre(TensorLayout::ChannelsLast));
  registry.set_priority({cpu, own});
  EXPECT_THAT(candidates(relu), ElementsAre(cpu, own));
  fake.failure = FakeAccelerator::Failure::Start;
  EXPECT_THAT(candidates(relu), ElementsAre(cpu));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(ProviderRegistryTest, AnInvalidNodeHasNoCandidatesButAnError) {
  EXPECT_THAT([&] { candidates({.op_type = "Add", .opset = 18, .inputs = {image}}); },
              invalid("needs at least 2"));
  const ValueType negative{.dtype = DataType::Float32, .shape = std::vector{Dimension{-1}}};
  EXPECT_THAT([&] { candidates({.op_type = "Relu", .opset = 18, .inputs = {negative}}); },
              invalid("no negative size"));
}

TEST_F(ProviderRegistryTest, AProviderStartsWithItsSettings) {
  load(negated_sum(), {.provider_options = {{"FAKE", {{"speed", "high"}}}}, .registry = registry});
  EXPECT_THAT(fake.settings, ElementsAre(Pair("speed", "high")));
}

TEST_F(ProviderRegistryTest, MemoryOfItsOwnNeedsADeviceOfItsOwn) {
  registry.register_provider({.name = "on_host", .start = fake.entry().start});
  registry.register_provider({.name = "twin", .device = fake.device, .start = fake.entry().start});
  registry.register_provider({.name = "absent", .start = [](const ProviderSettings&) { return nullptr; }});
  EXPECT_EQ(load(negated_sum(), {.registry = registry}).provider(), "fake");
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("cpu:0 is one that the host reads"),
                                      HasSubstr("and so has fake"), HasSubstr("gave no provider")));
}

/// On the host, with the test's own functions.
struct ScriptedProvider final : NodeProvider {
  NodeSupport supports(const NodeInfo& node) const override { return check(node); }
  NodeKernel create_kernel(const NodeInfo& /*node*/) const override { return kernel; }

  std::function<NodeSupport(const NodeInfo&)> check = [](const NodeInfo&) { return NodeSupport(); };
  NodeKernel kernel;
};

class UserProviderTest : public WarningsTest {
 protected:
  UserProviderTest() {
    options.registry.register_provider(
        {.name = "mine", .start = [this](const ProviderSettings&) { return script; }});
  }
  Session load_node(const std::string& only) const {
    return load(model(graph({"x"}, {"y"}, {only})), options);
  }

  std::shared_ptr<ScriptedProvider> script = std::make_shared<ScriptedProvider>();
  Options options{.providers = Auto{"mine", "cpu"}};
};

TEST_F(UserProviderTest, SeesTheNodeAndRunsOnHostTensors) {
  NodeInfo seen;
  script->check = [&](const NodeInfo& node) {
    seen = node;
    return NodeSupport();
  };
  script->kernel = [](std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    std::ranges::reverse_copy(inputs[0].values<float>(), outputs[0].data<float>());
  };
  EXPECT_THAT(run_y(load_node(node("Softmax", {"x"}, {"y"}, attribute("axis", field(3, 0))))),
              ElementsAre(2, 1));
  EXPECT_EQ(std::tuple(seen.op_type, seen.domain, seen.opset), std::tuple("Softmax", "", 18));
  EXPECT_EQ(to_string(seen.inputs.at(0)) + to_string(seen.outputs.at(0)), "float32[2]float32[2]");
  EXPECT_EQ(std::get<std::int64_t>(seen.attributes.at("axis")), 0);
}

TEST_F(UserProviderTest, ItsMistakesAreFailuresAndNotCrashes) {
  const std::vector<std::pair<NodeKernel, std::string>> cases = {
      {nullptr, "made no kernel"},
      {[](auto, auto) { throw std::out_of_range("oops"); }, "its kernel failed: oops"},
      {[](auto, auto) { throw 1; }, "no std::exception"},
      {[](auto inputs, auto outputs) { outputs[0] = inputs[0].clone(); }, "replaced output 0"}};
  for (const auto& [kernel, cause] : cases) {
    script->kernel = kernel;
    EXPECT_THAT(run_y(load_node(node("Neg", {"x"}, {"y"}))), ElementsAre(-1, -2));
    EXPECT_THAT(warnings(), ElementsAre(HasSubstr(cause)));
  }
  script->kernel = [](auto, auto) {};
  EXPECT_EQ(load_node(node("NonZero", {"x"}, {"y"})).run(input_x())["y"].tensor().shape(), Shape({1, 2}));
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("(NonZero)")));
  script->check = [](const NodeInfo&) -> NodeSupport { throw std::out_of_range("oops"); };
  EXPECT_THAT(load_node(node("Neg", {"x"}, {"y"})).placement().at(0).declined,
              ElementsAre(Pair("mine", "its check failed: oops")));
}

TEST_F(UserProviderTest, IsNotGivenWhatAKernelCannotRun) {
  EXPECT_THAT(load_node(node("SequenceConstruct", {"x"}, {"y"})).placement().at(0).declined,
              ElementsAre(Pair("mine", HasSubstr("sequence"))));
  EXPECT_THAT([&] { load_node(node("Neg", {"x"}, {"y"}, attribute("unheard", field(3, 0)))); },
              fails_with(ErrorCode::Unsupported, "no shape rule"));
}

TEST_F(UserProviderTest, IsOfferedAnUnknownOperatorAndMakesItsOutputs) {
  script->kernel = [](auto inputs, auto outputs) { outputs[0] = inputs[0].clone().reshaped({2, 1}); };
  const Session session = load_node(node("Unheard", {"x"}, {"y"}));
  EXPECT_THAT(run_y(session), ElementsAre(1, 2));
  EXPECT_EQ(session.run(input_x())["y"].tensor().shape(), Shape({2, 1}));
  for (const NodeKernel& wrong :
       {NodeKernel([](auto, auto) {}), NodeKernel([](auto in, auto out) { out[0] = in[0]; })}) {
    script->kernel = wrong;
    EXPECT_THAT([&] { run_y(load_node(node("Unheard", {"x"}, {"y"}))); },
                fails_with(ErrorCode::ProviderFailure, "must assign output 0 a new tensor"));
  }
}

}  // namespace
}  // namespace ferrule
