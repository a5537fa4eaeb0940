// The many ways to ask for a provider. Each adds a name and a dictionary to the session's settings.
#include <cstdlib>

#include "objects.hpp"

struct OrtCUDAProviderOptionsV2 : ferrule::ProviderSettings {};
struct OrtTensorRTProviderOptionsV2 : ferrule::ProviderSettings {};

namespace ferrule::ort_abi {
namespace {

using Texts = const char* const*;

void append(OrtSessionOptions& options, std::string_view name, ProviderSettings settings) {
  options.settings.providers.push_back({std::string(name), std::move(settings)});
}

ProviderSettings updated(ProviderSettings settings, Texts keys, Texts values, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::string key(checked<std::string_view>(array(keys, count)[i]));
    settings[key] = checked<std::string_view>(array(values, count)[i]);
  }
  return settings;
}

std::string text(const char* value) { return value != nullptr ? value : ""; }
std::string text(std::uint64_t value) { return std::to_string(value); }
std::string text(int value) { return std::to_string(value); }

/// The five functions of a dictionary that has a type of its own.
template <typename Dictionary>
void add_dictionary(auto& create, auto& update, auto& update_pointer, auto& as_string, auto& release) {
  implement(create, [](Dictionary*& out) { out = new Dictionary; });
  implement(update, [](Dictionary& settings, Texts keys, Texts values, std::size_t count) {
    settings = {updated(settings, keys, values, count)};
  });
  implement(update_pointer, [](Dictionary& settings, std::string_view key, void* value) {
    settings[std::string(key)] = text(reinterpret_cast<std::uintptr_t>(value));
  });
  implement(as_string, [](const Dictionary& settings, OrtAllocator& allocator, char*& out) {
    std::string all;
    for (const auto& [key, value] : settings)
      all += fmt::format("{}{}={}", all.empty() ? "" : ";", key, value);
    out = allocate_text(allocator, all).template release<char>();
  });
  release_by_delete(release);
}

void add_dictionaries(OrtApi& api) {
  implement(api.SessionOptionsAppendExecutionProvider,
            [](OrtSessionOptions& options, std::string_view name, Texts keys, Texts values,
               std::size_t count) { append(options, name, updated({}, keys, values, count)); });
  implement(api.SessionOptionsAppendExecutionProvider_OpenVINO_V2,
            [](OrtSessionOptions& options, Texts keys, Texts values, std::size_t count) {
              append(options, "OpenVINO", updated({}, keys, values, count));
            });
  implement(api.SessionOptionsAppendExecutionProvider_CUDA_V2,
            [](OrtSessionOptions& options, const OrtCUDAProviderOptionsV2& cuda) {
              append(options, "CUDA", cuda);
            });
  implement(api.SessionOptionsAppendExecutionProvider_TensorRT_V2,
            [](OrtSessionOptions& options, const OrtTensorRTProviderOptionsV2& tensorrt) {
              append(options, "Tensorrt", tensorrt);
            });
  add_dictionary<OrtCUDAProviderOptionsV2>(
      api.CreateCUDAProviderOptions, api.UpdateCUDAProviderOptions, api.UpdateCUDAProviderOptionsWithValue,
      api.GetCUDAProviderOptionsAsString, api.ReleaseCUDAProviderOptions);
  add_dictionary<OrtTensorRTProviderOptionsV2>(
      api.CreateTensorRTProviderOptions, api.UpdateTensorRTProviderOptions,
      api.UpdateTensorRTProviderOptionsWithValue, api.GetTensorRTProviderOptionsAsString,
      api.ReleaseTensorRTProviderOptions);
}

/// The fields that are left out only tune ONNX Runtime, or count only beside one that is there.
void add_structs(OrtApi& api) {
  implement(api.SessionOptionsAppendExecutionProvider_CUDA,
            [](OrtSessionOptions& options, const OrtCUDAProviderOptions& cuda) {
              append(options, "CUDA",
                     {{"device_id", text(cuda.device_id)},
                      {"has_user_compute_stream", text(cuda.has_user_compute_stream)}});
            });
  implement(api.SessionOptionsAppendExecutionProvider_TensorRT,
            [](OrtSessionOptions& options, const OrtTensorRTProviderOptions& tensorrt) {
              append(options, "Tensorrt",
                     {{"device_id", text(tensorrt.device_id)},
                      {"has_user_compute_stream", text(tensorrt.has_user_compute_stream)},
                      {"trt_max_workspace_size", text(tensorrt.trt_max_workspace_size)},
                      {"trt_fp16_enable", tensorrt.trt_fp16_enable != 0 ? "1" : "0"},
                      {"trt_int8_enable", text(tensorrt.trt_int8_enable)},
                      {"trt_dla_enable", text(tensorrt.trt_dla_enable)},
                      {"trt_engine_decryption_enable", text(tensorrt.trt_engine_decryption_enable)}});
            });
  implement(api.SessionOptionsAppendExecutionProvider_OpenVINO,
            [](OrtSessionOptions& options, const OrtOpenVINOProviderOptions& openvino) {
              append(options, "OpenVINO",
                     {{"device_type", text(openvino.device_type)},
                      {"device_id", text(openvino.device_id)},
                      {"context", text(reinterpret_cast<std::uintptr_t>(openvino.context))}});
            });
  implement(api.SessionOptionsAppendExecutionProvider_MIGraphX,
            [](OrtSessionOptions& options, const OrtMIGraphXProviderOptions& migraphx) {
              if (migraphx.migraphx_int8_enable != 0 || migraphx.migraphx_fp8_enable != 0)
                throw Error(
                    ErrorCode::Unsupported,
                    "Ferrule takes migraphx_int8_enable and migraphx_fp8_enable only in a dictionary");
              append(options, "MIGraphX",
                     {{"device_id", text(migraphx.device_id)},
                      {"migraphx_fp16_enable", text(migraphx.migraphx_fp16_enable)}});
            });
}

/// The flags are those of `COREMLFlags`.
ProviderSettings coreml_settings(std::uint32_t flags) {
  const auto has = [&](unsigned bit) { return (flags & bit) != 0; };
  const char* units = has(0x01)   ? "CPUOnly"
                      : has(0x04) ? "CPUAndNeuralEngine"
                      : has(0x20) ? "CPUAndGPU"
                                  : "ALL";
  return {{"MLComputeUnits", units},
          {"EnableOnSubgraphs", has(0x02) ? "1" : "0"},
          {"RequireStaticInputShapes", has(0x08) ? "1" : "0"},
          {"ModelFormat", has(0x10) ? "MLProgram" : "NeuralNetwork"}};
}

template <typename MakeSettings>
OrtStatus* append_exported(OrtSessionOptions* options, std::string_view name,
                           MakeSettings settings) noexcept {
  try {
    append(checked<OrtSessionOptions&>(options), name, settings());
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

OrtStatus* append_device(OrtSessionOptions* options, std::string_view name, int device_id) noexcept {
  return append_exported(options, name, [&] { return ProviderSettings{{"device_id", text(device_id)}}; });
}

}  // namespace

void add_providers(OrtApi& api) {
  add_dictionaries(api);
  add_structs(api);
  // Ferrule has none of these, and a session says so and goes on, as with any such name.
  implement(api.SessionOptionsAppendExecutionProvider_ROCM,
            [](OrtSessionOptions& options, const OrtROCMProviderOptions*) { append(options, "ROCM", {}); });
  implement(api.SessionOptionsAppendExecutionProvider_VitisAI,
            [](OrtSessionOptions& options, Texts, Texts, std::size_t) { append(options, "VitisAI", {}); });
  implement(api.GetAvailableProviders, [](char**& out, int& count) {
    const std::vector<std::string> names = ort::available_providers();
    out = allocate_texts(default_allocator(), names);
    count = static_cast<int>(names.size());
  });
  implement(api.ReleaseAvailableProviders, [](char** names, int count) {
    OrtAllocator& allocator = default_allocator();
    for (char* name : array(names, count)) allocator.Free(&allocator, name);
    allocator.Free(&allocator, static_cast<void*>(names));
  });
  implement(api.RegisterExecutionProviderLibrary, [](OrtEnv*, std::string_view name, std::string_view path) {
    ort::register_provider_library(std::string(name), path);
  });
}

// The older functions, which are outside the table.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                        int /*use_arena*/) noexcept {
  return append_exported(options, "CPU", [] { return ProviderSettings(); });
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options, int device_id) noexcept {
  return append_device(options, "CUDA", device_id);
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions* options,
                                                             int device_id) noexcept {
  return append_device(options, "Tensorrt", device_id);
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_DML(OrtSessionOptions* options, int device_id) noexcept {
  return append_device(options, "Dml", device_id);
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CoreML(OrtSessionOptions* options,
                                                           std::uint32_t flags) noexcept {
  return append_exported(options, "CoreML", [&] { return coreml_settings(flags); });
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_OpenVINO(OrtSessionOptions* options,
                                                             const char* device_type) noexcept {
  return append_exported(options, "OpenVINO",
                         [&] { return ProviderSettings{{"device_type", text(device_type)}}; });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ferrule::ort_abi
