// ONNX Runtime's providers and their options, as Ferrule's.
#include "session/ort_providers.hpp"

#include <algorithm>
#include <charconv>
#include <concepts>
#include <mutex>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "session/selection.hpp"

namespace ferrule {
namespace detail {
namespace {

using ferrule::ort::ProviderRequest;

constexpr std::string_view kSuffix = "ExecutionProvider";
constexpr std::string_view kBridge = "onnxruntime";

/// Takes a request's options one by one, and refuses those that are left.
class OptionReader {
 public:
  explicit OptionReader(const ProviderRequest& request) : provider_(request.name), left_(request.options) {}

  template <std::constructible_from<std::string> Text>
  void read(const std::string& key, Text& text) {
    if (auto entry = left_.extract(key); entry && !entry.mapped().empty()) text = std::move(entry.mapped());
  }

  void read(const std::string& key, bool& flag) {
    const auto entry = left_.extract(key);
    if (!entry) return;
    const std::string value = normalized_name(entry.mapped());
    flag = value == "1" || value == "true";
    if (!flag && !is_switched_off(value)) refuse_value(key, value, "1, 0, True or False");
  }

  template <std::integral Integer>
  void read(const std::string& key, Integer& number) {
    const auto entry = left_.extract(key);
    if (!entry) return;
    const std::string& value = entry.mapped();
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc() || end != value.data() + value.size()) refuse_value(key, value, "an integer");
  }

  /// `knobs` only tune ONNX Runtime's own kernels and memory.
  void finish(std::span<const std::string_view> knobs) const {
    for (const auto& [key, value] : left_) {
      if (matches_any(key, knobs) || is_switched_off(value)) continue;
      fail(ErrorCode::Unsupported, "Ferrule does not support the option {} of {}. Leave it out.", quote(key),
           provider_);
    }
  }

  [[noreturn]] void refuse_value(std::string_view key, std::string_view value,
                                 std::string_view wanted) const {
    fail(ErrorCode::InvalidArgument, "the option {} of {} is {}. Give {}.", quote(key), provider_,
         quote(value), wanted);
  }

 private:
  std::string provider_;
  ProviderSettings left_;
};

/// ONNX Runtime passes over any option of its CPU provider. These two are Ferrule's own.
void read_cpu(OptionReader reader, Options& options) {
  constexpr std::string_view kKnobs[] = {"*"};
  reader.read("max_isa", options.cpu.max_isa);
  reader.read("precision", options.cpu.precision);
  reader.finish(kKnobs);
}

void read_cuda(OptionReader reader, Options& options) {
  constexpr std::string_view kKnobs[] = {"arena_extend_strategy",
                                         "cudnn_conv*",
                                         "do_copy_in_default_stream",
                                         "enable_cuda_graph",
                                         "enable_skip_layer_norm_strict_mode",
                                         "fuse_conv_bias",
                                         "gpu_mem_limit",
                                         "prefer_nhwc",
                                         "sdpa_kernel",
                                         "tunable_op_*",
                                         "use_ep_level_unified_stream"};
  reader.read("device_id", options.cuda.device_id);
  reader.read("use_tf32", options.cuda.tf32);
  reader.finish(kKnobs);
}

void read_tensorrt(OptionReader reader, Options& options) {
  constexpr std::string_view kKnobs[] = {"trt_build_heuristics_enable", "trt_context_memory_sharing_enable",
                                         "trt_cuda_graph_enable",       "trt_detailed_build_log",
                                         "trt_engine_cache_*",          "trt_force_sequential_engine_build",
                                         "trt_force_timing_cache",      "trt_max_partition_iterations",
                                         "trt_min_subgraph_size",       "trt_tactic_sources",
                                         "trt_timing_cache_*",          "trt_engine_hw_compatible",
                                         "trt_dump_subgraphs"};
  TensorRtOptions& tensorrt = options.tensorrt;
  const std::int64_t default_workspace = tensorrt.workspace_bytes;
  tensorrt.sparsity = false;  // As in ONNX Runtime.
  reader.read("device_id", tensorrt.device_id);
  reader.read("trt_fp16_enable", tensorrt.fp16);
  reader.read("trt_max_workspace_size", tensorrt.workspace_bytes);
  reader.read("trt_builder_optimization_level", tensorrt.builder_optimization_level);
  reader.read("trt_auxiliary_streams", tensorrt.auxiliary_streams);
  reader.read("trt_sparsity_enable", tensorrt.sparsity);
  reader.read("trt_profile_min_shapes", tensorrt.min_shapes);
  reader.read("trt_profile_opt_shapes", tensorrt.opt_shapes);
  reader.read("trt_profile_max_shapes", tensorrt.max_shapes);
  reader.finish(kKnobs);
  if (tensorrt.workspace_bytes == 0) tensorrt.workspace_bytes = default_workspace;
}

void read_openvino(OptionReader reader, Options& options) {
  constexpr std::string_view kKnobs[] = {"cache_dir", "disable_dynamic_shapes", "enable_opencl_throttling",
                                         "model_priority", "num_of_threads"};
  std::optional<std::string> device;
  std::optional<std::string> precision;
  std::optional<std::string> streams;
  reader.read("device_type", device);
  reader.read("precision", precision);
  reader.read("num_streams", streams);
  reader.finish(kKnobs);
  // The older spelling has both in one, as in "GPU_FP16".
  if (const std::size_t cut = device.value_or("").rfind("_FP"); cut != std::string::npos) {
    precision = precision.value_or(device->substr(cut + 1));
    device->resize(cut);
  }
  ProviderSettings& settings = options.provider_options["openvino"];
  if (device) settings["device_type"] = *device;
  if (streams) settings["NUM_STREAMS"] = *streams;
  if (precision == "FP16") {
    settings["INFERENCE_PRECISION_HINT"] = "f16";
  } else if (precision && precision != "FP32" && precision != "ACCURACY") {
    reader.refuse_value("precision", *precision, "FP32, FP16 or ACCURACY");
  }
}

/// The last two that are read are Ferrule's own. ONNX Runtime's `deviceId` names a context, and no adapter.
void read_webgpu(OptionReader reader, Options& options) {
  constexpr std::string_view kKnobs[] = {"defaultBufferCacheMode",
                                         "enableGraphCapture",
                                         "enableInt64",
                                         "preferredLayout",
                                         "queryResolveBufferCacheMode",
                                         "storageBufferCacheMode",
                                         "uniformBufferCacheMode",
                                         "validationMode"};
  std::int32_t context = 0;
  reader.read("deviceId", context);
  if (context != 0)
    reader.refuse_value("deviceId", std::to_string(context), "0, and choose an adapter with device_id");
  reader.read("device_id", options.webgpu.device_id);
  reader.read("allow_software", options.webgpu.allow_software);
  reader.finish(kKnobs);
}

struct KnownProvider {
  /// Without the suffix.
  std::string_view theirs;
  std::string_view ours;
  /// Null if the provider takes the options as they are.
  void (*read_options)(OptionReader, Options&) = nullptr;
};

constexpr KnownProvider kKnownProviders[] = {
    {"Tensorrt", "tensorrt", read_tensorrt},
    {"CUDA", "cuda", read_cuda},
    {"MIGraphX", "rocm"},
    {"OpenVINO", "openvino", read_openvino},
    {"QNN", "qnn"},
    {"CoreML", "coreml"},
    {"Dml", "directml"},
    {"WebGpu", "webgpu", read_webgpu},
    {"CPU", "cpu", read_cpu},
};

std::string full_name(const KnownProvider& provider) { return fmt::format("{}{}", provider.theirs, kSuffix); }

bool names(std::string_view given, std::string_view provider) {
  return provider_stem(given) == provider_stem(provider);
}

struct Plugins {
  std::mutex mutex;
  ProviderRegistry registry;
};

Plugins& plugins() {
  static auto* const kPlugins = new Plugins;
  return *kPlugins;
}

ProviderRegistry current_registry() {
  const std::lock_guard lock(plugins().mutex);
  return plugins().registry;
}

/// A request under its full name, and the provider that serves it.
struct Match {
  ProviderRequest request;
  std::string ours;
  void (*read_options)(OptionReader, Options&) = nullptr;
};

std::optional<Match> find_provider(const ProviderRequest& request, const ProviderRegistry& registry) {
  for (ProviderId id = 0; id < registry.size(); ++id) {
    const ProviderEntry& entry = registry.get(id);
    if (entry.plugin && (names(request.name, entry.name) || names(request.name, entry.plugin->provider)))
      return Match{{entry.plugin->provider, request.options}, entry.name};
  }
  // The bridge to ONNX Runtime's own kernels has no name there.
  if (names(request.name, kBridge))
    return Match{{std::string(kBridge), request.options}, std::string(kBridge)};
  for (const KnownProvider& known : kKnownProviders) {
    if (names(request.name, known.theirs))
      return Match{{full_name(known), request.options}, std::string(known.ours), known.read_options};
  }
  return std::nullopt;
}

/// The first request for a provider counts.
std::vector<Match> match_all(std::span<const ProviderRequest> requests, bool with_cpu,
                             const ProviderRegistry& registry) {
  std::vector<Match> matches;
  const auto add = [&](const ProviderRequest& request) {
    std::optional<Match> match = find_provider(request, registry);
    if (match && std::ranges::count(matches, match->ours, &Match::ours) == 0)
      matches.push_back(std::move(*match));
  };
  std::ranges::for_each(requests, add);
  if (with_cpu) add({.name = "CPU"});
  return matches;
}

}  // namespace

bool is_switched_off(std::string_view value) {
  return value.empty() || value == "0" || normalized_name(value) == "false";
}

bool matches_any(std::string_view key, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? key.starts_with(pattern.substr(0, pattern.size() - 1)) : key == pattern;
  });
}

void select_ort_providers(std::span<const ProviderRequest> requests, bool may_use_cpu, Options& options) {
  options.registry = current_registry();
  for (const ProviderRequest& request : requests) {
    if (!find_provider(request, options.registry))
      warn(fmt::format("Ferrule has no provider {}, so the session does without it", quote(request.name)));
  }
  std::vector<ProviderChoice> choices;
  for (const Match& match : match_all(requests, may_use_cpu, options.registry)) {
    choices.emplace_back(match.ours);
    if (match.read_options != nullptr) {
      match.read_options(OptionReader(match.request), options);
    } else if (!match.request.options.empty()) {
      options.provider_options[match.ours] = match.request.options;
    }
  }
  if (!may_use_cpu && (choices.empty() || std::ranges::count(choices, "cpu", &ProviderChoice::name) > 0))
    fail(ErrorCode::InvalidArgument,
         "session.disable_cpu_ep_fallback is set, so select providers other than the CPU");
  options.providers = choices.size() == 1 ? ProviderSelection(Require(choices[0])) : Auto(choices);
}

}  // namespace detail

namespace ort {

std::vector<ProviderRequest> providers_in_use(const Session& session,
                                              std::span<const ProviderRequest> requests) {
  const std::vector<FallbackEvent> lost = session.fallback_events();
  std::vector<ProviderRequest> in_use;
  for (detail::Match& match : detail::match_all(requests, true, detail::current_registry())) {
    if (std::ranges::count(lost, match.ours, &FallbackEvent::provider) == 0)
      in_use.push_back(std::move(match.request));
  }
  return in_use;
}

std::vector<std::string> all_providers() {
  std::vector<std::string> all;
  for (const detail::KnownProvider& known : detail::kKnownProviders) all.push_back(full_name(known));
  return all;
}

std::vector<std::string> available_providers() {
  const detail::ProviderSet started = detail::start_providers({}).providers;
  std::vector<std::string> available;
  for (const ProviderId id : started.priority()) {
    available.push_back(full_name(
        *std::ranges::find(detail::kKnownProviders, started.get(id).name(), &detail::KnownProvider::ours)));
  }
  return available;
}

void register_provider_library(const std::string& name, const std::filesystem::path& path) {
  const std::lock_guard lock(detail::plugins().mutex);
  detail::plugins().registry.load_plugin(path, {.name = name});
}

}  // namespace ort
}  // namespace ferrule
