#include "errors.hpp"
#include "runtime/nvidia_probe.hpp"
#include "runtime/region_provider.hpp"
#include "session/fake_accelerator.hpp"
#include "session/modules.hpp"
#include "session/small_models.hpp"
#include "session/user_provider.hpp"

namespace ferrule {
namespace {

using namespace small_models;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

auto invalid(const std::string& text) { return fails_with(ErrorCode::InvalidArgument, text); }
auto cannot_start(const std::string& text) { return fails_with(ErrorCode::ProviderFailure, text); }

/// Stands in for every module. Providers are not installed unless a test says so.
class SelectionTest : public WarningsTest {
 public:
  SelectionTest() {
    self = this;
    for (const char* name : kModules) detail::substitute_module(name, &module);
  }
  ~SelectionTest() override {
    for (const char* name : kModules) detail::substitute_module(name, nullptr);
  }

  static std::shared_ptr<const detail::Provider> start(const ProviderChoice& choice, const Options& options) {
    self->last_choice = choice;
    self->last_options = options;
    if (self->broken.contains(choice.name)) throw std::runtime_error("a bad install");
    if (!self->installed.contains(choice.name)) throw Error(ErrorCode::NotFound, "not installed");
    ProviderEntry entry = self->fake.entry();
    entry.name = choice.name;
    return detail::start_user_provider(entry, {});
  }

  static constexpr std::array kModules = {"cuda", "openvino", "ort", "webgpu"};
  static inline SelectionTest* self = nullptr;

  detail::ProviderModule module{.start = start,
                                .has_operator = [](std::string_view type) { return type == "Conv"; },
                                .load_plugin = [](const std::filesystem::path& /*path*/,
                                                  const Custom& /*config*/) { return self->in_plugin; }};
  FakeAccelerator fake;
  std::set<std::string> installed;
  std::set<std::string> broken;
  std::string in_plugin = "AbacusExecutionProvider";
  ProviderChoice last_choice = "";
  Options last_options;
  const std::string model = negated_sum();
};

#ifndef __APPLE__
TEST_F(SelectionTest, TheDefaultPassesQuietlyOverWhatIsNotInstalled) {
  EXPECT_THAT(providers_of(load(model).fallback_events()), ElementsAre("tensorrt", "cuda"));
  installed = {"cuda"};
  const Session session = load(model);
  EXPECT_EQ(session.provider(), "cuda");
  EXPECT_THAT(providers_of(session.fallback_events()), ElementsAre("tensorrt"));
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(SelectionTest, ItWarnsOfWhatIsInstalledAndBroken) {
  broken = {"cuda"};
  EXPECT_EQ(load(model).provider(), "cpu");
  EXPECT_THAT(warnings(), ElementsAre("ferrule: warning: the CUDA provider cannot start: a bad install"));
}

TEST_F(SelectionTest, WithoutAGpuTheRealProbeIsQuietAndSaysWhatIsMissing) {
  if (!detail::why_no_nvidia_gpu()) GTEST_SKIP() << "this machine has a GPU";
  for (const char* name : kModules) detail::substitute_module(name, nullptr);
  const Session session = load(model);
  EXPECT_EQ(session.provider(), "cpu");
  EXPECT_THAT(providers_of(session.fallback_events()), ElementsAre("tensorrt", "cuda"));
  EXPECT_THAT(session.fallback_events().back().error,
              testing::AnyOf(HasSubstr("NVIDIA driver"), HasSubstr("has no libferrule_cuda.so. Build")));
  EXPECT_THAT(warnings(), IsEmpty());
}
#endif

TEST_F(SelectionTest, LosingANamedProviderWarnsOnce) {
  const Session session = load(model, {.providers = Auto{" TensorRT", "CUDA", "coreml", "Cpu"}});
  run_y(session);
  EXPECT_THAT(providers_of(session.fallback_events()), ElementsAre("tensorrt", "cuda", "coreml"));
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("the TensorRT provider"), HasSubstr("the CUDA provider"),
                                      HasSubstr("the CoreML provider")));
  Options options;
  auto& listed = std::get<Auto>(options.providers).providers;
  listed.assign({"openvino", "cpu"});
  load(model, options);
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("the OpenVINO provider")));
}

TEST_F(SelectionTest, RequireFailsIfItsProviderCannotStartOrDeclines) {
  EXPECT_THAT([&] { load(model, {.providers = Require{"cuda"}}); },
              cannot_start("CUDA provider cannot start"));
  installed = {"cuda"};
  fake.operators = {"Add"};
  EXPECT_THAT([&] { load(model, {.providers = Require{"cuda"}}); },
              fails_with(ErrorCode::Unsupported, "no Neg"));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(SelectionTest, TheProviderInUseIsTheFirstWithANode) {
  const Options options = fake.options(Auto{"fake", "cpu"});
  fake.operators = {"Neg"};
  EXPECT_EQ(load(model, options).provider(), "fake");
  fake.operators = {};
  EXPECT_EQ(load(model, options).provider(), "cpu");
}

TEST_F(SelectionTest, EachNameReachesItsModule) {
  for (const char* name : kModules) detail::substitute_module(name, nullptr);
  for (const auto& [name, expected] : {std::pair("cuda", "cuda"),
                                       {"openvino", "openvino"},
                                       {"tensorrt", "ort"},
                                       {"coreml", "ort"},
                                       {"directml", "ort"},
                                       {"rocm", "ort"},
                                       {"qnn", "ort"},
                                       {"mlx", "ort"},
                                       {"onnxruntime", "ort"}}) {
    installed = {name};
    detail::substitute_module(expected, &module);
    EXPECT_EQ(load(model, {.providers = Require{name}}).provider(), name);
    EXPECT_EQ(last_choice.name, name);
    detail::substitute_module(expected, nullptr);
  }
  EXPECT_THAT([] { detail::load_module("abacus"); },
              fails_with(ErrorCode::NotFound, "no libferrule_abacus.so"));
}

TEST_F(SelectionTest, RefusesWhatCanNeverWork) {
  const std::vector<std::pair<Options, std::string>> cases = {
      {{.providers = Auto(std::vector<ProviderChoice>())}, "providers is empty"},
      {{.providers = Auto{"abacus", "cpu"}}, "no provider named 'abacus'"},
      {{.providers = Auto{"cpu", "CPU"}}, "lists CPU twice"},
      {{.providers = Auto{Custom{"mine", "CUDAExecutionProvider"}, "cpu"}}, "Select 'cuda'"},
      {{.providers = Require{Custom{"mine", "NvTensorRTRTXExecutionProvider"}}}, "Select 'tensorrt'"},
      {{.providers = Require{Custom{"CPU", "XnnpackExecutionProvider"}}}, "named 'CPU' already"},
      {{.providers = Require{Custom{"mine"}}}, "needs a name for reports and"},
      {{.providers = Require{"cuda"}, .placement = CpuOnly{}},
       "CpuOnly puts nodes on 'cpu', which contradicts Require"},
      {{.providers = Require{"cuda"}, .placement = BySize{}}, "contradicts Require('cuda')"},
      {{.providers = Require{"cuda"}, .placement = Manual{{{"Add", "cuda"}}}}, "contradicts"},
      {{.providers = Require{"cpu"}, .placement = Manual{{{"Add", "cuda"}}}}, "contradicts"},
      {{.placement = Manual{{{"Add", "openvino"}}}}, "'openvino', which is not selected"},
      {{.intra_threads = -1}, "intra_threads is -1"},
      {{.inter_threads = -1}, "inter_threads is -1"},
      {{.provider_options = {{"abacus", {}}}}, "provider_options names 'abacus'"},
      {{.provider_options = {{"qnn", {}}, {"QNN", {}}}}, "twice"},
  };
  for (const auto& entry : cases) EXPECT_THAT([&] { load(model, entry.first); }, invalid(entry.second));
}

TEST_F(SelectionTest, OptionsAreCheckedOnlyWhenTheirProviderStarts) {
  installed = {"cuda"};
  for (const auto& [bad, cause] : std::vector<std::pair<Options, std::string>>{
           {{.cpu = {.precision = "f8"}}, "cpu.precision is 'f8'"},
           {{.cpu = {.max_isa = "mmx"}}, "mmx"},
           {{.provider_options = {{"CPU", {{"precision", "f32"}}}}}, "the option 'cpu' instead"}}) {
    Options options = bad;
    options.providers = Require{"cpu"};
    EXPECT_THAT([&] { load(model, options); }, cannot_start(cause));
    options.providers = Auto{"cpu", "cuda"};
    EXPECT_THAT(load(model, options).fallback_events().at(0).error, HasSubstr(cause));
    options.providers = Require{"cuda"};
    EXPECT_THAT(load(model, options).fallback_events(), IsEmpty());
  }
  const Options unselected{.providers = Require{"cpu"},
                           .cuda = {.device_id = -1},
                           .tensorrt = {.workspace_bytes = 0},
                           .provider_options = {{"tensorrt", {{"trt_fp16_enable", "1"}}}}};
  EXPECT_THAT(load(model, unselected).fallback_events(), IsEmpty());
}

TEST_F(SelectionTest, AModuleGetsItsOwnSettingsUnderItsName) {
  installed = {"qnn", "mine"};
  Options options{.providers = Require{"Qnn"},
                  .provider_options = {{"QNN", {{"a", "1"}}}, {"mlx", {{"b", "2"}}}}};
  load(model, options);
  EXPECT_THAT(last_options.provider_options, ElementsAre(Pair("qnn", ElementsAre(Pair("a", "1")))));
  options.providers = Require{Custom{"Mine", "XnnpackExecutionProvider", {{"a", "1"}, {"b", "1"}}}};
  options.provider_options = {{"mine", {{"b", "2"}}}};
  EXPECT_EQ(load(model, options).provider(), "mine");
  EXPECT_THAT(last_choice.custom.value().options, ElementsAre(Pair("a", "1"), Pair("b", "2")));
}

TEST_F(SelectionTest, APluginIsACustomProviderWithAName) {
  installed = {"abacus"};
  Options options{.providers = Require{"abacus"}};
  const std::filesystem::path library = "/bin/sh";  // The stand-in opens nothing.
  const ProviderId id = options.registry.load_plugin(library, {.name = "Abacus", .device = fake.device});
  EXPECT_EQ(options.registry.priority().back(), id);
  EXPECT_EQ(options.registry.get(id).device, fake.device);
  EXPECT_EQ(load(model, options).provider(), "abacus");
  EXPECT_EQ(last_choice.custom.value().provider, "AbacusExecutionProvider");

  EXPECT_THAT([&] { options.registry.load_plugin(library, {"abacus"}); }, invalid("already"));
  EXPECT_THAT([&] { options.registry.load_plugin("/no/such.so", {"other"}); },
              fails_with(ErrorCode::NotFound));
  in_plugin = "CudaPluginExecutionProvider";
  EXPECT_THAT([&] { options.registry.load_plugin(library, {"other"}); }, invalid("Select 'cuda'"));
  EXPECT_EQ(options.registry.size(), id + 1);
}

TEST_F(SelectionTest, StatusesSayWhatEachProviderLacks) {
  installed = {"qnn"};
  std::map<std::string, std::string> rows;
  for (const ProviderStatus& status : providers({.providers = Require{Custom{"mine", "Xnnpack"}}})) {
    EXPECT_EQ(status.available, status.reason.empty());
    rows[status.name] = to_string(status.device) + " " + status.reason;
  }
  EXPECT_THAT(
      rows, testing::IsSupersetOf(
                {Pair("cpu", "cpu:0 "), Pair("qnn", "custom:7:0 "), Pair("tensorrt", "cuda:0 not installed"),
                 Pair("directml", "custom:4476236:0 not installed"), Pair("mine", "cpu:0 not installed")}));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(SelectionTest, PlacementIsDecidedByAskingTheGpuModules) {
  EXPECT_TRUE(is_gpu_capable("Conv"));
  EXPECT_FALSE(is_gpu_capable("Relu"));
  EXPECT_EQ(decide_placement("Conv", 1, ByPriority{}), "cuda");
  EXPECT_EQ(decide_placement("Relu", 1 << 20, ByPriority{}), "cpu");
  EXPECT_EQ(decide_placement("Conv", 1 << 20, CpuOnly{}), "cpu");
  EXPECT_EQ(decide_placement("Conv", 65535, BySize{}), "cpu");
  EXPECT_EQ(decide_placement("Conv", 65536, BySize{}), "cuda");
  EXPECT_EQ(decide_placement("Conv", std::nullopt, BySize{}), "cuda");
  EXPECT_EQ(decide_placement("Relu", 1, Manual{{{"Relu", "OpenVINO"}}}), "openvino");
  EXPECT_EQ(decide_placement("Conv", 1, Manual{{{"Relu", "OpenVINO"}}}), "cpu");
  module.has_operator = nullptr;
  EXPECT_FALSE(is_gpu_capable("Conv"));
}

/// Accepts everything, and fails in every run, or already when it loads an engine.
class FailingEngines final : public detail::RegionProvider {
 public:
  class FailingKernel final : public detail::Kernel {
    bool is_dynamic() const override { return true; }
    void run(const detail::KernelContext& /*context*/) const override {
      throw Error(ErrorCode::ProviderFailure, "the engine failed");
    }
  };

  std::string_view name() const override { return "openvino"; }
  std::string_view display_name() const override { return "OpenVINO"; }
  DeviceId device() const override { return {DeviceType::OpenVino}; }
  detail::Support supports(const detail::Node& /*node*/) const override { return {}; }
  bool loads_engines_of(std::string_view /*source*/) const override { return true; }
  detail::CompiledRegion compile(const detail::Region& /*region*/) const override {
    return {std::make_unique<FailingKernel>()};
  }
  std::unique_ptr<detail::Kernel> load_engine(const detail::Region& /*region*/) const override {
    if (is_stale) throw Error(ErrorCode::ProviderFailure, "the engine is stale");
    return std::make_unique<FailingKernel>();
  }

  static inline bool is_stale = false;
};

TEST_F(SelectionTest, ACompiledModelNeverMoves) {
  using namespace onnx_bytes;
  module.start = [](const ProviderChoice& choice,
                    const Options& /*options*/) -> std::shared_ptr<const detail::Provider> {
    // Only a fallback would start a provider a second time.
    EXPECT_TRUE(self->installed.insert(choice.name).second);
    return std::make_shared<FailingEngines>();
  };
  const std::string engine = field(7, "com.microsoft") + attribute("source", field(4, "Any")) +
                             attribute("ep_cache_context", field(4, "bytes"));
  const std::string compiled =
      onnx_bytes::model(graph({"x"}, {"y"}, {node("EPContext", {"x"}, {"y"}, engine)})) +
      field(8, field(1, "com.microsoft") + field(2, 1));
  const Options options{.providers = Auto{"openvino", "qnn", "cpu"}};
  FailingEngines::is_stale = true;
  EXPECT_THAT([&] { load(compiled, options); }, cannot_start("the engine is stale"));
  installed.clear();
  FailingEngines::is_stale = false;
  const Session session = load(compiled, options);
  EXPECT_THAT([&] { run_y(session); }, cannot_start("the engine failed"));
  EXPECT_THAT(session.fallback_events(), IsEmpty());
}

TEST_F(SelectionTest, ARegionThatFailsMovesToTheCpu) {
  module.start = [](const ProviderChoice& /*choice*/,
                    const Options& /*options*/) -> std::shared_ptr<const detail::Provider> {
    return std::make_shared<FailingEngines>();
  };
  const Session session = load(model, {.providers = Auto{"openvino", "cpu"}});
  EXPECT_THAT(run_y(session), ElementsAre(-11, -22));
  EXPECT_THAT(warnings(), ElementsAre(AllOf(HasSubstr("OpenVINO provider failed in a run"),
                                            HasSubstr("the engine failed"))));
}

TEST(Options, HaveTheirDocumentedDefaults) {
  const Options options = Options::cpu_only();
  EXPECT_EQ(std::get<Require>(options.providers).provider.name, "cpu");
  EXPECT_TRUE(std::holds_alternative<ByPriority>(options.placement));
  EXPECT_EQ(
      std::tuple(options.intra_threads, options.inter_threads, options.parallel_execution, options.optimize),
      std::tuple(1, 1, false, true));
  EXPECT_TRUE(options.dimension_overrides.empty() && !options.profiling && options.provider_options.empty());
  EXPECT_EQ(options.cpu.precision + " " + options.cpu.max_isa, "f32 best");
  EXPECT_EQ(std::tuple(options.cuda.device_id, options.cuda.tf32, options.cuda.cuda_graph),
            std::tuple(0, true, true));
  const TensorRtOptions& trt = options.tensorrt;
  EXPECT_EQ(std::tuple(trt.device_id, trt.fp16, trt.tf32, trt.cuda_graph, trt.sparsity),
            std::tuple(0, false, true, true, true));
  EXPECT_EQ(std::tuple(trt.workspace_bytes >> 30, trt.builder_optimization_level, trt.auxiliary_streams),
            std::tuple(4, 3, -1));
  EXPECT_FALSE(trt.min_shapes || trt.opt_shapes || trt.max_shapes);
}

}  // namespace
}  // namespace ferrule
