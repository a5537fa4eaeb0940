// The CUDA runtime, with every call checked.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <type_traits>

namespace ferrule::detail::cuda {

/// Raises a failure of `call`, and clears it so that it is not found again later.
void check(cudaError_t status, std::string_view call);

/// A failure to destroy a handle is not reported, since nothing could be done about it.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using DeviceMemory = Owned<void*, cudaFree>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using GraphExecutable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// Makes a device the thread's current one, and gives the caller's context back at the end.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  /// For tearing down, which goes on if the device is lost.
  DeviceScope(int device, std::nothrow_t /*tag*/) noexcept;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  CUcontext previous_ = nullptr;
  cudaError_t status_;
};

/// As an object's first member, lets its destructor keep a device current until all other members are gone.
using TeardownScope = std::optional<DeviceScope>;

// These act on the current device.
DeviceMemory allocate_memory(std::size_t size);
Event create_event(unsigned flags);

/// A non-blocking stream, and the working memory that the libraries' kernels on it share.
class Stream {
 public:
  /// What NVIDIA recommends for cuBLAS on Hopper.
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;

  explicit Stream(int device);

  int device() const { return device_; }
  cudaStream_t get() const { return stream_.get(); }
  void* workspace() const { return workspace_.get(); }

  void begin_capture() const;
  GraphExecutable end_capture() const;

 private:
  int device_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  DeviceMemory workspace_;
};

}  // namespace ferrule::detail::cuda
