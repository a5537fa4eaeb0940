#include "session/builtin_providers.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "runtime/provider_module.hpp"

namespace ferrule::detail {
namespace {

constexpr auto kBuiltinProviders = std::to_array<BuiltinProvider>({
    {"cpu", "CPU", DeviceType::Cpu, "", true},
    {"cuda", "CUDA", DeviceType::Cuda, "cuda", true},
    {"tensorrt", "TensorRT", DeviceType::Cuda, kBridgeModule, true},
    {"webgpu", "WebGPU", DeviceType::WebGpu, "webgpu", true},
    {"openvino", "OpenVINO", DeviceType::OpenVino, "openvino"},
    {"coreml", "CoreML", DeviceType::CoreMl, kBridgeModule},
    {"directml", "DirectML", kDirectMlDevice, kBridgeModule},
    {"rocm", "ROCm", DeviceType::Rocm, kBridgeModule},
    {"qnn", "QNN", DeviceType::Qnn, kBridgeModule},
    {"mlx", "MLX", DeviceType::Mlx, kBridgeModule},
    {"onnxruntime", "ONNX Runtime", DeviceType::Cpu, kBridgeModule},
});

}  // namespace

std::span<const BuiltinProvider> builtin_providers() { return kBuiltinProviders; }

const BuiltinProvider* find_builtin_provider(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltinProviders, name, &BuiltinProvider::name);
  return found != kBuiltinProviders.end() ? found : nullptr;
}

void refuse_nvidia_provider(const Custom& custom) {
  const std::string provider = normalized_name(custom.provider);
  for (const std::string_view name : {"tensorrt", "cuda"}) {
    if (provider.find(name) == std::string::npos) continue;
    fail(ErrorCode::InvalidArgument,
         "{} is {}, which may not go by another name. Select '{}', and set its options.", quote(custom.name),
         quote(custom.provider), name);
  }
}

}  // namespace ferrule::detail
