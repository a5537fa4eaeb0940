// What Python's tests of compile cannot reach: targets that round or fail, and models that need two files.
#include "session/compile.hpp"

#include <unistd.h>

#include <fstream>
#include <set>

#include "errors.hpp"
#include "ferrule/session.hpp"
#include "onnx/reader.hpp"
#include "onnx/writer.hpp"
#include "onnx_bytes.hpp"
#include "runtime/region_provider.hpp"
#include "session/modules.hpp"

namespace ferrule::detail {
namespace {

namespace fs = std::filesystem;
using namespace onnx_bytes;
using testing::ElementsAre;

/// How the vendor below behaves, and what it has seen.
struct Vendor {
  bool exports = true;
  float error = 0;
  Shape last_input{};
} vendor;

/// Binds its inputs by name, as TensorRT does.
class VendorKernel final : public Kernel {
 public:
  VendorKernel(const std::string& engine, const Graph& graph)
      : session_(as_bytes(engine), Options::cpu_only()) {
    for (const Edge* input : graph.inputs()) inputs_.push_back(input->name);
    for (const Edge* output : graph.outputs()) outputs_.push_back(output->name);
  }

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    NamedValues inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) inputs.add(inputs_[i], context.input(i));
    vendor.last_input = context.input(0).shape();
    NamedValues outputs = session_.run(inputs);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      for (float& element : outputs[outputs_[i]].tensor().values<float>()) element *= 1 + vendor.error;
      *context.output_values()[i] = outputs[outputs_[i]];
    }
  }

 private:
  Session session_;
  Names inputs_;
  Names outputs_;
};

/// Its engine is the region as ONNX, and takes the inputs in reverse.
class VendorProvider final : public RegionProvider {
 public:
  explicit VendorProvider(std::string name) : name_(std::move(name)) {}

  std::string_view name() const override { return name_; }
  std::string_view display_name() const override { return "Vendor"; }
  DeviceId device() const override { return {}; }
  Support supports(const Node& node) const override {
    return node.is("Abs") ? Support{"it has no Abs"} : Support{};
  }

  CompiledRegion compile(const Region& region) const override {
    return {std::make_unique<VendorKernel>(write_model(region.graph, region.weights).bytes, region.graph)};
  }
  std::optional<Engine> export_engine(const Region& region) const override {
    if (!vendor.exports) return std::nullopt;
    return Engine{.source = "VendorExecutionProvider",
                  .bytes = write_model(region.graph, region.weights).bytes,
                  .attributes = {{"ep_sdk_version", std::string("7")}},
                  .inputs = {1, 0}};
  }
  bool loads_engines_of(std::string_view source) const override {
    return source == "VendorExecutionProvider";
  }
  std::unique_ptr<Kernel> load_engine(const Region& region) const override {
    const Attributes& attributes = region.graph.nodes().front()->attributes;
    return std::make_unique<VendorKernel>(attributes.required<std::string>("ep_cache_context"), region.graph);
  }

 private:
  std::string name_;
};

const ProviderModule kVendorModule = {
    [](const ProviderChoice& choice, const Options&) -> std::shared_ptr<const Provider> {
      return std::make_shared<VendorProvider>(choice.name);
    }};

const std::string kInputs = input("a", DataType::Float32, {-1}) + input("b", DataType::Float32, {-1});
const std::string kDifference =
    model(kInputs + graph({}, {"y"}, {node("Sub", {"a", "b"}, {"t"}), node("Identity", {"t"}, {"y"})}));
const std::string kWeighted =
    model(input("x", DataType::Float32, {300}) + initializer("w", Tensor::from(Floats(300, 2), {300})) +
          initializer("v", Tensor::from(Floats(300, 3), {300})) +
          graph({}, {"y"}, {node("Sum", {"x", "w", "v"}, {"y"})}));

class CompileTest : public testing::Test {
 protected:
  void SetUp() override {
    vendor = {};
    for (const char* name : {"ort", "cuda", "openvino"}) substitute_module(name, &kVendorModule);
    fs::create_directory(folder);
    save(kDifference);
  }
  void TearDown() override {
    for (const char* name : {"ort", "cuda", "openvino"}) substitute_module(name, nullptr);
    fs::remove_all(folder);
  }

  void save(const std::string& bytes) const { std::ofstream(source, std::ios::binary) << bytes; }
  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
      names.insert(entry.path().filename());
    return names;
  }
  bool passes(const char* target, float error, const CompileOptions& options) const {
    vendor.error = error;
    try {
      compile(source, destination, target, options);
    } catch (const Error& refusal) {
      EXPECT_THAT(refusal.what(),
                  testing::HasSubstr("does not match its source: in the output 'y', element"));
    }
    return fs::remove(destination);
  }

  const fs::path folder = fs::path(testing::TempDir()) / ("ferrule-compile-test-" + std::to_string(getpid()));
  const fs::path source = folder / "source.onnx";
  const fs::path destination = folder / "out.onnx";
};

TEST_F(CompileTest, EmbedsAnEngineUnderTheNamesThatItBinds) {
  const CompileReport report = compile(source, destination, "tensorrt");
  EXPECT_EQ(report.provider, "tensorrt");
  EXPECT_EQ(report.format, CompiledFormat::EpContext);

  const Model written = read_model(destination);
  ASSERT_EQ(written.graph->nodes().size(), 1);
  const Node& engine = *written.graph->nodes().front();
  EXPECT_TRUE(is_engine(engine));
  EXPECT_EQ(engine.inputs[0]->name, "b");
  EXPECT_EQ(engine.attributes.get_string("ep_sdk_version", ""), "7");
  EXPECT_EQ(engine.attributes.get_int("embed_mode", 0), 1);
  EXPECT_EQ(engine.attributes.get_int("main_context", 0), 1);
  EXPECT_EQ(written.info.metadata.at("ferrule.format"), "ep_context");

  const NamedValues inputs = {{"a", Tensor::from(Floats{5}, {1})}, {"b", Tensor::from(Floats{2}, {1})}};
  EXPECT_THAT(
      Session(destination, {.providers = Require("tensorrt")}).run(inputs)["y"].tensor().values<float>(),
      ElementsAre(3));
  EXPECT_THAT([&] { compile(destination, folder / "again.onnx", "tensorrt"); },
              fails_with(ErrorCode::InvalidArgument, "compiled already"));
}

TEST_F(CompileTest, AWrongHintDoesNotBindAnEngine) {
  const std::string one_element = field(1, field(1, 1) + field(2, field(1, field(1, 1))));
  const std::string output = field(12, field(1, "y") + field(2, one_element));
  save(model(kInputs + graph({}, {}, {node("Sub", {"a", "b"}, {"y"})}) + output));
  compile(source, destination, "tensorrt");
  EXPECT_EQ(to_string(read_model(destination).info.outputs[0]), "float32[?]");
}

TEST_F(CompileTest, ATargetThatCannotExportGetsOptimizedOnnx) {
  vendor.exports = false;
  const CompileReport report =
      compile(source, destination, Custom{.name = "mine", .provider = "MineExecutionProvider"});
  EXPECT_EQ(report.provider, "mine");
  EXPECT_EQ(report.format, CompiledFormat::OptimizedOnnx);
  EXPECT_TRUE(read_model(destination).graph->nodes().front()->is("Sub"));
}

TEST_F(CompileTest, NeverFallsBack) {
  save(model(graph({"x"}, {"y"}, {node("Abs", {"x"}, {"y"})})));
  EXPECT_THAT([&] { compile(source, destination, "tensorrt"); },
              fails_with(ErrorCode::Unsupported, "it has no Abs"));
  EXPECT_THAT(files(), ElementsAre("source.onnx"));
}

TEST_F(CompileTest, ComparesAtTheTargetsPrecision) {
  EXPECT_TRUE(passes("tensorrt", 1e-4F, {.tensorrt = {.tf32 = false}}));
  EXPECT_FALSE(passes("tensorrt", 5e-3F, {.tensorrt = {.tf32 = false}}));
  EXPECT_TRUE(passes("tensorrt", 5e-3F, {.tensorrt = {.fp16 = true, .tf32 = false}}));
  EXPECT_TRUE(passes("tensorrt", 5e-3F, {}));
  EXPECT_FALSE(passes("tensorrt", 5e-2F, {.tensorrt = {.fp16 = true}}));
  EXPECT_FALSE(passes("tensorrt", NAN, {}));
  EXPECT_FALSE(passes("openvino", 5e-3F, {}));
  EXPECT_TRUE(passes("openvino", 5e-2F,
                     {.provider_options = {{"OpenVINO", {{"INFERENCE_PRECISION_HINT", "bf16"}}}}}));
  vendor.exports = false;
  EXPECT_TRUE(passes("cuda", 5e-3F, {}));
  EXPECT_FALSE(passes("cuda", 5e-3F, {.cuda = {.tf32 = false}}));
  EXPECT_THAT(files(), ElementsAre("source.onnx"));
}

TEST_F(CompileTest, ARandomOutputExcusesNoOther) {
  save(model(kInputs + graph({}, {"noise", "y"},
                             {node("RandomUniformLike", {"a"}, {"noise"}), node("Sub", {"a", "b"}, {"y"})})));
  EXPECT_TRUE(passes("tensorrt", 0, {}));
  EXPECT_FALSE(passes("tensorrt", 1, {}));
}

TEST_F(CompileTest, MakesUpInputsInsideTheProfile) {
  compile(source, destination, "tensorrt",
          {.tensorrt = {.min_shapes = "a:5,b:5", .opt_shapes = "a:7,b:7", .max_shapes = "a:9,b:9"}});
  EXPECT_EQ(vendor.last_input, Shape{7});
}

TEST_F(CompileTest, WeightsThatDoNotFitGetAFileOfTheirOwn) {
  save(kWeighted);
  EXPECT_EQ(compile_within(2000, source, destination, "cpu", {}).external_data, folder / "out.onnx.data");
  EXPECT_THAT(files(), ElementsAre("out.onnx", "out.onnx.data", "source.onnx"));
  EXPECT_LE(fs::file_size(destination), 2000);
  const NamedValues outputs =
      Session(destination, Options::cpu_only()).run({{"x", Tensor::zeros(DataType::Float32, {300})}});
  EXPECT_THAT(outputs[0].tensor().values<float>(), testing::Each(5));

  fs::remove(destination);
  EXPECT_THAT([&] { compile_within(2000, source, destination, "cpu", {}); },
              fails_with(ErrorCode::InvalidArgument, "out.onnx.data' already exists"));
  EXPECT_THAT(files(), ElementsAre("out.onnx.data", "source.onnx"));
}

TEST_F(CompileTest, AFailureLeavesNoDataFileEither) {
  save(kWeighted);
  vendor = {.exports = false, .error = 1};
  EXPECT_THAT([&] { compile_within(2000, source, destination, "tensorrt", {}); },
              fails_with(ErrorCode::ProviderFailure, "does not match"));
  EXPECT_THAT(files(), ElementsAre("source.onnx"));
}

}  // namespace
}  // namespace ferrule::detail
