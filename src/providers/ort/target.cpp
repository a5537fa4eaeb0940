#include "providers/ort/target.hpp"

#include <onnxruntime_session_options_config_keys.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "base/cores.hpp"
#include "providers/ort/plugins.hpp"
#include "providers/ort/tensorrt.hpp"
#include "providers/ort/wheels.hpp"
#include "runtime/provider_module.hpp"

namespace ferrule::detail::ort {
namespace {

constexpr std::string_view kCoreMlProvider = "CoreMLExecutionProvider";
constexpr std::string_view kDirectMlProvider = "DmlExecutionProvider";

struct NamedProvider {
  std::string_view name;
  std::string_view display_name;
  std::string_view provider;
  DeviceType device;
  std::string_view advice;
  /// For one that comes as a plugin: its Python package, and how the name of its library starts.
  std::string_view package{};
  std::string_view plugin{};
};

constexpr auto kNamedProviders = std::to_array<NamedProvider>({
    {"onnxruntime", "ONNX Runtime", kCpuProvider, DeviceType::Cpu, ""},
    {"tensorrt", "TensorRT", kTensorRtProvider, DeviceType::Cuda,
     "TensorRT needs the package onnxruntime-gpu in place of onnxruntime, and TensorRT 10, CUDA and cuDNN on "
     "the library path."},
    {"coreml", "CoreML", kCoreMlProvider, DeviceType::CoreMl, "CoreML exists on macOS only."},
    {"directml", "DirectML", kDirectMlProvider, kDirectMlDevice,
     "DirectML needs a build of ONNX Runtime that has it, such as onnxruntime-directml on Windows."},
    {"rocm", "ROCm", "MIGraphXExecutionProvider", DeviceType::Rocm,
     "ROCm needs an AMD GPU with MIGraphX, and the package onnxruntime-migraphx in place of onnxruntime."},
    {"qnn", "QNN", "QNNExecutionProvider", DeviceType::Qnn,
     "QNN needs a Qualcomm processor and the package onnxruntime-qnn.", "onnxruntime_qnn",
     "libonnxruntime_providers_qnn."},
    {"mlx", "MLX", "MLXExecutionProvider", DeviceType::Mlx,
     "MLX needs Apple silicon and the package onnxruntime-ep-mlx.", "onnxruntime_ep_mlx",
     "libonnxruntime_mlx_ep."},
});

const NamedProvider* find_named(const ProviderChoice& choice) {
  const auto* named = std::ranges::find(kNamedProviders, choice.name, &NamedProvider::name);
  return choice.custom || named == kNamedProviders.end() ? nullptr : named;
}

std::uint32_t ordinal_in(const ProviderSettings& settings) {
  const auto entry = settings.find("device_id");
  if (entry == settings.end()) return 0;
  const std::string& text = entry->second;
  std::uint32_t ordinal = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), ordinal);
  if (error != std::errc() || end != text.data() + text.size())
    fail(ErrorCode::InvalidArgument, "its device_id is {}, and must be a number from 0 up.", quote(text));
  return ordinal;
}

Target describe(const ProviderChoice& choice, const Options& options) {
  if (const std::optional<Custom>& custom = choice.custom)
    return {choice.name, printable(custom->name), custom->provider, custom->device, custom->options};
  const NamedProvider* named = find_named(choice);
  if (named == nullptr) fail(ErrorCode::NotFound, "the bridge has no provider named {}.", quote(choice.name));
  Target target{choice.name, std::string(named->display_name), std::string(named->provider)};
  if (const auto given = options.provider_options.find(choice.name); given != options.provider_options.end())
    target.settings = given->second;
  if (target.is_tensorrt()) target.settings = tensorrt_settings(options.tensorrt);
  target.device = {named->device, ordinal_in(target.settings)};
  return target;
}

/// A plugin may list the CPU beside its accelerators, and some list the CPU alone whatever they run on.
Ort::ConstEpDevice choose_device(const PluginProvider& plugin, DeviceId wanted) {
  if (plugin.devices.empty())
    fail(ErrorCode::NotFound, "the plugin {} finds no device on this machine.", quote(plugin.path.string()));
  std::vector<Ort::ConstEpDevice> fitting = plugin.devices;
  std::erase_if(fitting, [&](const Ort::ConstEpDevice& device) {
    return (device.Device().Type() == OrtHardwareDeviceType_CPU) != (wanted.type == DeviceType::Cpu);
  });
  if (fitting.empty()) fitting = plugin.devices;
  if (wanted.ordinal >= fitting.size()) {
    fail(ErrorCode::InvalidArgument, "its device is {}, but the plugin's ordinals end at {}.", wanted,
         fitting.size() - 1);
  }
  return fitting[wanted.ordinal];
}

/// Sets ONNX Runtime's own spelling of the provider, and the device of a plugin.
void locate(Target& target, const NamedProvider* named) {
  const Library& loaded = library();
  std::optional<PluginProvider> plugin = find_plugin(target.provider);
  const std::vector<std::string> built_in = translating(Stage::Build, Ort::GetAvailableProviders);
  const auto own = std::ranges::find_if(
      built_in, [&](const auto& name) { return is_same_provider(name, target.provider); });
  if (!plugin && own != built_in.end()) {
    target.provider = *own;
    return;
  }
  if (!plugin && named != nullptr && !named->package.empty()) {
    if (const auto files = find_in_wheels(named->package, named->plugin); !files.empty())
      plugin = find_plugin(load_plugin(files.front(), target.provider));
  }
  if (!plugin) {
    fail(ErrorCode::NotFound, "ONNX Runtime {} at {} has no {}, only {}.{}", loaded.version,
         quote(loaded.path), quote(target.provider), fmt::join(built_in, ", "),
         named == nullptr ? " Add a plugin with load_plugin, or --plugin." : "");
  }
  target.provider = plugin->name;
  target.plugin_device = choose_device(*plugin, target.device);
}

void check_settings(const Target& target) {
  if (target.is_cpu() && target.device != DeviceId{})
    fail(ErrorCode::InvalidArgument, "{} runs on cpu:0, and not on {}.", kCpuProvider, target.device);
  for (const auto& [key, value] : target.settings) {
    if (key.find('\0') != std::string::npos || value.find('\0') != std::string::npos)
      fail(ErrorCode::InvalidArgument, "its option {} holds a null character.", quote(key));
    // ONNX Runtime takes any key here, and would pass over a provider's option in silence.
    const bool is_entry =
        key.starts_with("session.") || key.starts_with("optimization.") || key.starts_with("mlas.");
    if (target.is_cpu() && !is_entry) {
      fail(ErrorCode::InvalidArgument,
           "it has no option {}. It takes ONNX Runtime's session configuration entries, which start with "
           "'session.', 'optimization.' or 'mlas.'.",
           quote(key));
    }
  }
}

std::int32_t thread_count(std::int32_t asked) {
  return asked > 0 ? asked : static_cast<std::int32_t>(available_cores());
}

void append_provider(Ort::SessionOptions& options, const Target& target, const Build& build) {
  std::unordered_map<std::string, std::string> settings(target.settings.begin(), target.settings.end());
  if (target.is_tensorrt()) {
    if (build.engine_file) {
      settings.insert({{"trt_dump_ep_context_model", "1"},
                       {"trt_ep_context_embed_mode", "1"},
                       {"trt_ep_context_file_path", *build.engine_file}});
    }
    Ort::TensorRTProviderOptions tensorrt;
    tensorrt.Update(settings);
    options.AppendExecutionProvider_TensorRT_V2(*tensorrt);
    return;
  }
  if (build.engine_file) {
    options.AddConfigEntry(kOrtSessionOptionEpContextEnable, "1")
        .AddConfigEntry(kOrtSessionOptionEpContextEmbedMode, "1")
        .AddConfigEntry(kOrtSessionOptionEpContextFilePath, build.engine_file->c_str());
  }
  if (target.plugin_device) {
    options.AppendExecutionProvider_V2(library().environment, {*target.plugin_device}, settings);
  } else {
    options.AppendExecutionProvider(target.provider, settings);
  }
}

}  // namespace

Target find_target(const ProviderChoice& choice, const Options& options) {
  Target target = describe(choice, options);
  locate(target, find_named(choice));
  check_settings(target);
  // The older format has fewer operators, and gets no new ones.
  if (target.provider == kCoreMlProvider) target.settings.try_emplace("ModelFormat", "MLProgram");
  target.intra_threads = thread_count(options.intra_threads);
  if (options.parallel_execution && target.is_cpu())
    target.inter_threads = thread_count(options.inter_threads);
  target.optimize = options.optimize;
  return target;
}

std::string_view advice_for(const ProviderChoice& choice) {
  const NamedProvider* named = find_named(choice);
  return named != nullptr ? named->advice : "";
}

Ort::SessionOptions session_options(const Target& target, const Build& build) {
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(target.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  options.SetIntraOpNumThreads(target.intra_threads);
  if (target.inter_threads > 1)
    options.SetExecutionMode(ORT_PARALLEL).SetInterOpNumThreads(target.inter_threads);
  // The next step needs the cores that its workers would go on spinning on.
  options.AddConfigEntry(kOrtSessionOptionsConfigForceSpinningStop, "1");
  if (target.is_cpu()) {
    for (const auto& [key, value] : target.settings) options.AddConfigEntry(key.c_str(), value.c_str());
    return options;
  }
  // DirectML's memory cannot be addressed by offsets.
  if (target.provider == kDirectMlProvider) options.DisableMemPattern();
  options.AddConfigEntry(kOrtSessionOptionsRecordEpGraphAssignmentInfo, "1");
  if (build.refuse_cpu) options.AddConfigEntry(kOrtSessionOptionsDisableCPUEPFallback, "1");
  append_provider(options, target, build);
  return options;
}

}  // namespace ferrule::detail::ort
