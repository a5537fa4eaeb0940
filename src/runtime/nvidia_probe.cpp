#include "runtime/nvidia_probe.hpp"

#include <dlfcn.h>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

// Values of the driver's CUresult.
constexpr int kSuccess = 0;
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;

std::optional<Error> ask_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) {
    return Error(
        ErrorCode::NotFound,
        "there is no NVIDIA driver (libcuda.so.1). It needs an NVIDIA GPU with its driver installed.");
  }
  auto* initialize = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  auto* count_devices = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  if (initialize == nullptr || count_devices == nullptr)
    return Error(ErrorCode::ProviderFailure,
                 "libcuda.so.1 is not NVIDIA's driver. Install the driver again.");
  int count = 0;
  int result = initialize(0);
  if (result == kSuccess) result = count_devices(&count);
  if (result == kSuccess && count > 0) return std::nullopt;
  if (result == kSuccess || result == kNoDevice || result == kStubLibrary) {
    return Error(ErrorCode::NotFound,
                 "the NVIDIA driver finds no GPU. Check CUDA_VISIBLE_DEVICES, and what nvidia-smi says.");
  }
  return Error(
      ErrorCode::ProviderFailure,
      fmt::format("the NVIDIA driver fails with CUDA error {}. Check what nvidia-smi says.", result));
}

}  // namespace

const std::optional<Error>& why_no_nvidia_gpu() {
  static const std::optional<Error> reason = ask_driver();
  return reason;
}

bool is_tensorrt_installed() {
  // Not remembered, since importing TensorRT's Python package makes it appear.
  return dlopen("libnvinfer.so.10", RTLD_LAZY | RTLD_LOCAL) != nullptr ||
         dlopen("libnvinfer.so.11", RTLD_LAZY | RTLD_LOCAL) != nullptr;
}

}  // namespace ferrule::detail
