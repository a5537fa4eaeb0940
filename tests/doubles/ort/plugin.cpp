// A plugin provider that compiles Neg and Sub of float tensors of one shape, and exports them as engines.
//
// It takes the name under which it is registered. "Absent" finds no device, "Green" is NVIDIA's, and
// "Stubborn" calls itself "Fixed". Its option `fail` is "start" or "run".
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::string_view kFormat = "plugin-format-1";

template <typename Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

/// Its text is the format, then an operator and its operands for each value, and "Out" for each output. An
/// operand is a position among the inputs, which the values follow.
struct Program : OrtNodeComputeInfo {
  Program(std::string program, bool failing)
      : OrtNodeComputeInfo{}, text(std::move(program)), fails(failing) {
    if (!text.starts_with(kFormat)) throw std::runtime_error("the engine has another format");
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* { return nullptr; };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return guarded([&] { static_cast<Program*>(self)->run(Ort::KernelContext(context)); });
    };
  }

  void run(const Ort::KernelContext& context) const {
    if (fails) throw std::runtime_error("the device is lost");
    const Ort::TensorTypeAndShapeInfo type = context.GetInput(0).GetTensorTypeAndShapeInfo();
    std::vector<std::vector<float>> values;
    for (std::size_t i = 0; i < context.GetInputCount(); ++i) {
      const Ort::ConstValue input = context.GetInput(i);
      if (input.GetTensorTypeAndShapeInfo().GetShape() != type.GetShape())
        throw std::runtime_error("the shapes differ");
      values.emplace_back(input.GetTensorData<float>(),
                          input.GetTensorData<float>() + type.GetElementCount());
    }
    std::istringstream words(text.substr(kFormat.size()));
    std::string op;
    for (std::size_t first = 0, second = 0, output = 0; words >> op >> first;) {
      std::vector<float> result = values.at(first);
      if (op == "Neg") std::ranges::transform(result, result.begin(), std::negate());
      if (op == "Sub" && words >> second)
        std::ranges::transform(result, values.at(second), result.begin(), std::minus());
      if (op == "Out")
        std::ranges::copy(result, context.GetOutput(output++, type.GetShape()).GetTensorMutableData<float>());
      values.push_back(std::move(result));
    }
  }

  std::string text;
  bool fails;
};

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) names.push_back(value.GetName());
  return names;
}

std::string text_attribute(Ort::ConstNode node, const std::string& name) {
  Ort::ConstOpAttr attribute;
  std::string text;
  Ort::ThrowOnError(node.GetAttributeByName(name, attribute));
  if (attribute != nullptr) Ort::ThrowOnError(attribute.GetValue(text));
  return text;
}

/// As QNN's does, it takes the shapes of an engine's outputs from the model.
std::string load(Ort::ConstNode engine) {
  for (const Ort::ConstValueInfo& output : engine.GetOutputs()) {
    if (output.TypeInfo().GetTensorTypeAndShapeInfo().GetShape().empty())
      throw std::runtime_error("an output has no shape");
  }
  return text_attribute(engine, "ep_cache_context");
}

std::string compile(Ort::ConstGraph graph, Ort::ConstNode fused) {
  std::vector<std::string> values = names_of(fused.GetInputs());
  const auto operand = [&](const std::string& name) {
    return ' ' + std::to_string(std::ranges::find(values, name) - values.begin());
  };
  std::string text(kFormat);
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    if (node.GetOperatorType() == "EPContext") return load(node);
    text += ' ' + node.GetOperatorType();
    for (const std::string& input : names_of(node.GetInputs())) text += operand(input);
    values.push_back(node.GetOutputs()[0].GetName());
  }
  for (const std::string& output : names_of(fused.GetOutputs())) text += " Out" + operand(output);
  return text;
}

struct Provider : OrtEp {
  Provider(std::string provider, Ort::ConstSessionOptions options) : OrtEp{}, name(std::move(provider)) {
    std::string key = "ep." + name + ".fail";
    std::ranges::transform(key, key.begin(),
                           [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
    failure = options.GetConfigEntryOrDefault(key.c_str(), "");
    exports = options.GetConfigEntryOrDefault("ep.context_enable", "0") == "1";
    if (failure == "start") throw std::runtime_error("the device is busy");
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->name.c_str(); };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** programs, OrtNode** engines) noexcept {
      return guarded([&] {
        const Provider& owner = *static_cast<Provider*>(self);
        for (std::size_t i = 0; i < count; ++i) {
          const std::string text = compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]));
          programs[i] = std::make_unique<Program>(text, owner.failure == "run").release();
          if (owner.exports) engines[i] = owner.engine_node(text, Ort::ConstNode(fused[i])).release();
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** programs, std::size_t count) noexcept {
      for (std::size_t i = 0; i < count; ++i) delete static_cast<Program*>(programs[i]);
    };
  }

  /// A whole graph becomes one program, and the nodes of any other one each.
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) const {
    const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
    std::vector<const OrtNode*> taken;
    for (const Ort::ConstNode& node : nodes) {
      const std::string op = node.GetOperatorType();
      if (op == "Neg" || op == "Sub" || (op == "EPContext" && text_attribute(node, "source") == name))
        taken.push_back(node);
    }
    const std::size_t size = taken.size() == nodes.size() ? taken.size() : 1;
    for (std::size_t i = 0; i < taken.size(); i += size)
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, &taken[i], size, nullptr));
  }

  Ort::Node engine_node(const std::string& text, Ort::ConstNode fused) const {
    std::vector<Ort::OpAttr> attributes;
    attributes.emplace_back("source", name.data(), static_cast<int>(name.size()), ORT_OP_ATTR_STRING);
    attributes.emplace_back("ep_cache_context", text.data(), static_cast<int>(text.size()),
                            ORT_OP_ATTR_STRING);
    return {"EPContext",
            "com.microsoft",
            fused.GetName(),
            names_of(fused.GetInputs()),
            names_of(fused.GetOutputs()),
            attributes};
  }

  std::string name;
  std::string failure;
  bool exports = false;
};

struct Factory : OrtEpFactory {
  explicit Factory(const std::string& registration)
      : OrtEpFactory{}, name(registration == "Stubborn" ? "Fixed" : registration) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory* self) noexcept { return of(self).name.c_str(); };
    GetVendor = [](const OrtEpFactory* self) noexcept { return of(self).vendor; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "0.7.0"; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, std::size_t count,
                             OrtEpDevice** devices, std::size_t /*room*/,
                             std::size_t* found) noexcept -> OrtStatus* {
      return guarded([&] {
        *found = count == 0 || of(self).name == "Absent" ? 0 : 1;
        if (*found == 1)
          Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(self, hardware[0], nullptr, nullptr, devices));
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                  std::size_t, const OrtSessionOptions* options, const OrtLogger*, OrtEp** created) noexcept {
      return guarded([&] {
        *created = std::make_unique<Provider>(of(self).name, Ort::ConstSessionOptions(options)).release();
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
  }

  static const Factory& of(const OrtEpFactory* self) { return *static_cast<const Factory*>(self); }

  std::string name;
  const char* vendor = name == "Green" ? "NVIDIA" : "Ferrule";
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" __attribute__((visibility("default"))) OrtStatus* CreateEpFactories(
    const char* registration, const OrtApiBase* base, const OrtLogger* /*logger*/, OrtEpFactory** factories,
    std::size_t /*room*/, std::size_t* count) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  factories[0] = new Factory(registration);
  *count = 1;
  return nullptr;
}

extern "C" __attribute__((visibility("default"))) OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
