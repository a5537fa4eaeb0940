// Sessions on a stand-in for a region provider, which runs each region in a CPU session of its own.
#include <gmock/gmock.h>

#include <algorithm>

#include "errors.hpp"
#include "ferrule/ferrule.hpp"
#include "onnx/writer.hpp"
#include "onnx_bytes.hpp"
#include "runtime/region_provider.hpp"
#include "session/modules.hpp"

namespace ferrule::detail {
namespace {

using namespace onnx_bytes;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

struct Script {
  Names declined{};
  Names handed_over{};
  bool gives_wrong_shape = false;
  int surveys = 0;
};
Script script;

class SessionKernel final : public Kernel {
 public:
  explicit SessionKernel(WrittenModel model)
      : model_(std::move(model)), session_(as_bytes(model_.bytes), Options::cpu_only()) {}

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    NamedValues inputs;
    for (std::size_t i = 0; i < context.input_count(); ++i) inputs.add(model_.inputs[i], context.input(i));
    try {
      for (std::size_t i = 0; const auto& [name, value] : session_.run(inputs))
        *context.output_values()[i++] = value;
    } catch (const Error&) {
      fail(ErrorCode::ProviderFailure, "something went wrong");
    }
    if (script.gives_wrong_shape) context.allocate_output(0, DataType::Float32, {7, 7, 7});
  }

 private:
  WrittenModel model_;
  Session session_;
};

class ScriptedProvider final : public RegionProvider {
 public:
  std::string_view name() const override { return "rocm"; }
  std::string_view display_name() const override { return "ROCm"; }
  DeviceId device() const override { return {DeviceType::Rocm}; }

  Support supports(const Node& node) const override {
    return std::ranges::count(script.declined, node.op_type) > 0 ? Support{"it is not in the script"}
                                                                 : Support{};
  }
  std::vector<Support> survey(const Region& region) const override {
    ++script.surveys;
    return RegionProvider::survey(region);
  }
  CompiledRegion compile(const Region& region) const override {
    CompiledRegion compiled{std::make_unique<SessionKernel>(write_model(region.graph, region.weights))};
    for (const Node* node : region.graph.nodes()) {
      if (std::ranges::count(script.handed_over, node->op_type) > 0)
        compiled.handed_over[node->name] = {"onnxruntime", "it was passed on"};
    }
    return compiled;
  }
};

class Placement : public testing::Test {
 protected:
  void SetUp() override {
    static constexpr ProviderModule kModule{
        .start = [](const ProviderChoice&, const Options&) -> std::shared_ptr<const Provider> {
          return std::make_shared<ScriptedProvider>();
        }};
    script = {};
    substitute_module("ort", &kModule);
  }
  void TearDown() override { substitute_module("ort", nullptr); }
};

/// From x, which is float32[2], to y.
std::string model_of(const Names& nodes) { return model(graph({"x"}, {"y"}, nodes)); }

const std::string& three_nodes() {
  static const std::string kModel =
      model_of({node("Relu", {"x"}, {"a"}), node("Neg", {"a"}, {"b"}), node("ReduceSum", {"b"}, {"y"})});
  return kModel;
}

/// The CPU has only an expansion for it.
std::string dot_product() {
  return model_of(
      {node("Einsum", {"x", "x"}, {"y"}, attribute("equation", field(4, "i,i->") + field(20, 3)))});
}

Session load(const std::string& bytes, PlacementPolicy policy = ByPriority{},
             ProviderSelection providers = Auto{"rocm", "cpu"}) {
  return Session(as_bytes(bytes), {.providers = std::move(providers), .placement = std::move(policy)});
}

Names providers_of(const Session& session) {
  Names names;
  for (const NodePlacement& placed : session.placement()) names.push_back(placed.provider);
  return names;
}

Names steps_of(const Session& session) {
  Names types;
  for (const StepInfo& step : session.steps()) types.push_back(step.op_type);
  return types;
}

float first_result(const Session& session) {
  return session.run({{"x", Tensor::from(std::vector{3.0F, -1.0F}, {2})}})[0].tensor().data<float>()[0];
}

TEST_F(Placement, AWholeModelIsOneStepAfterOneSurvey) {
  const Session session = load(three_nodes());
  EXPECT_THAT(steps_of(session), ElementsAre("Region"));
  EXPECT_EQ(session.steps()[0].nodes.size(), 3);
  EXPECT_EQ(to_string(session.steps()[0].device), "rocm:0");
  EXPECT_EQ(first_result(session), -3);
  EXPECT_EQ(script.surveys, 1);
}

TEST_F(Placement, ByPriorityGivesTheRestToTheNextProvider) {
  script.declined = {"Neg"};
  const Session session = load(three_nodes());
  EXPECT_THAT(steps_of(session), ElementsAre("Region", "Neg", "Region"));
  EXPECT_THAT(session.placement()[1].declined, ElementsAre(Pair("rocm", "it is not in the script")));
  EXPECT_EQ(first_result(session), -3);
}

TEST_F(Placement, CpuOnlyAsksNoOtherProvider) {
  const Session session = load(three_nodes(), CpuOnly{});
  EXPECT_THAT(providers_of(session), ElementsAre("cpu", "cpu", "cpu"));
  EXPECT_THAT(session.placement()[0].declined, ElementsAre(Pair("rocm", "the placement is CpuOnly")));
  EXPECT_EQ(script.surveys, 0);
}

TEST_F(Placement, BySizeGivesAGpuWhatReachesTheThreshold) {
  const Session session = load(three_nodes(), BySize{8}, Auto{"cpu", "rocm"});
  EXPECT_THAT(providers_of(session), ElementsAre("rocm", "rocm", "cpu"));
  EXPECT_THAT(session.placement()[2].declined,
              ElementsAre(Pair("rocm", "its output of 4 bytes is below the threshold of 8")));
  EXPECT_EQ(first_result(session), -3);
  EXPECT_THAT(providers_of(load(three_nodes(), BySize{9})), ElementsAre("cpu", "cpu", "cpu"));
  script.declined = {"Neg"};
  EXPECT_THAT(providers_of(load(three_nodes(), BySize{8})), ElementsAre("rocm", "cpu", "cpu"));
}

TEST_F(Placement, BySizeCountsAnUnknownSizeAsLarge) {
  const std::string open =
      model(input("x", DataType::Float32, {-1}) + graph({}, {"y"}, {node("Relu", {"x"}, {"y"})}));
  EXPECT_THAT(providers_of(load(open, BySize{})), ElementsAre("rocm"));
}

TEST_F(Placement, ManualLeavesTheRestToTheCpu) {
  const Session session = load(three_nodes(), Manual{{{"Neg", "ROCm"}, {"Conv", "rocm"}}});
  EXPECT_THAT(providers_of(session), ElementsAre("cpu", "rocm", "cpu"));
  EXPECT_THAT(session.placement()[0].declined, ElementsAre(Pair("rocm", "Manual does not list Relu for it")));
  EXPECT_EQ(first_result(session), -3);
}

TEST_F(Placement, ManualRefusesADeclineEvenIfTheOperatorHasAnExpansion) {
  script.declined = {"Einsum"};
  EXPECT_THAT(
      [] { load(dot_product(), Manual{{{"Einsum", "rocm"}}}); },
      fails_with(ErrorCode::Unsupported, "ROCm: it is not in the script; CPU: Manual lists Einsum for ROCm"));
}

TEST_F(Placement, ManualRefusesAMisspeltOperator) {
  EXPECT_THAT([] { load(three_nodes(), Manual{{{"relu", "rocm"}}}); },
              fails_with(ErrorCode::InvalidArgument, "Manual lists 'relu'"));
}

TEST_F(Placement, ARefusalUnderRequireAdvisesAuto) {
  script.declined = {"Neg"};
  EXPECT_THAT([] { load(three_nodes(), ByPriority{}, Require{"rocm"}); },
              fails_with(ErrorCode::Unsupported, R"(Select Auto(["rocm", "cpu"]))"));
}

TEST_F(Placement, ANodeIsExpandedOnlyIfNoProviderTakesIt) {
  EXPECT_EQ(load(dot_product()).placement().at(0).op_type, "Einsum");
  script.declined = {"Einsum"};
  const Session session = load(dot_product(), ByPriority{}, Require{"rocm"});
  EXPECT_THAT(steps_of(session), ElementsAre("Region"));
  EXPECT_EQ(first_result(session), 10);
}

TEST_F(Placement, ShapesJoinTheRegionThatReadsThemOrElseRunOnTheHost) {
  const std::string tiles = model(
      input("x", DataType::Float32, {-1}) +
      graph({}, {"y"},
            {node("Relu", {"x"}, {"a"}), node("Shape", {"a"}, {"s"}), node("Tile", {"x", "s"}, {"y"})}));
  EXPECT_THAT(steps_of(load(tiles)), ElementsAre("Region"));
  script.declined = {"Tile"};
  EXPECT_THAT(providers_of(load(tiles)), ElementsAre("rocm", "cpu", "cpu"));
  script.declined = {"Shape"};
  const Session session = load(tiles, ByPriority{}, Require{"rocm"});
  EXPECT_THAT(providers_of(session), ElementsAre("rocm", "cpu", "rocm"));
  EXPECT_EQ(first_result(session), 3);
}

TEST_F(Placement, ANodeBehindAnUnknownOperatorNeedsItsTypeOnTheCpu) {
  script.declined = {"Neg"};
  EXPECT_THAT(
      [] { load(model_of({node("Unheard", {"x"}, {"a"}), node("Neg", {"a"}, {"y"})})); },
      fails_with(ErrorCode::Unsupported, "CPU: the type of 'a' follows from an operator that is not known"));
}

TEST_F(Placement, NodesThatWerePassedOnAreNotCreditedToTheDevice) {
  script.handed_over = {"Neg"};
  const Session session = load(three_nodes());
  EXPECT_THAT(providers_of(session), ElementsAre("rocm", "onnxruntime", "rocm"));
  EXPECT_THAT(session.placement()[1].declined, ElementsAre(Pair("rocm", "it was passed on")));
  script.handed_over = {"Relu", "Neg", "ReduceSum"};
  EXPECT_EQ(to_string(load(three_nodes()).steps()[0].device), "cpu:0");
}

TEST_F(Placement, AResultOfTheWrongShapeIsTheProvidersFailure) {
  script.gives_wrong_shape = true;
  EXPECT_THAT(
      [] { first_result(load(three_nodes(), ByPriority{}, Require{"rocm"})); },
      fails_with(ErrorCode::ProviderFailure, "it gave float32[7,7,7] for 'y', which must be float32[1]"));
}

TEST_F(Placement, ShapesThatARegionRefusesAreTheCallersError) {
  const Session session =
      load(model(input("x", DataType::Float32, {-1}) + input("z", DataType::Float32, {-1}) +
                 graph({}, {"y"}, {node("Add", {"x", "z"}, {"y"})})));
  const NamedValues inputs = {{"x", Tensor::zeros(DataType::Float32, {2})},
                              {"z", Tensor::zeros(DataType::Float32, {3})}};
  EXPECT_THAT([&] { session.run(inputs); },
              fails_with(ErrorCode::InvalidArgument, "(Add) with inputs (float32[2], float32[3])"));
  EXPECT_THAT(session.fallback_events(), IsEmpty());
}

}  // namespace
}  // namespace ferrule::detail
