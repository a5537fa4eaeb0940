#include "providers/cuda/nvidia/stream.hpp"

#include "base/fail.hpp"

namespace ferrule::detail::cuda {
namespace {

/// Found through the runtime, so that the module loads without a driver. Null if it is missing.
template <typename Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
  const cudaError_t status = cudaGetDriverEntryPointByVersion(name, &found, CUDA_VERSION / 1000 * 1000, 0);
  return status == cudaSuccess ? reinterpret_cast<Function*>(found) : nullptr;
}

}  // namespace

void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::OutOfMemory : ErrorCode::ProviderFailure,
       "{} failed: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
}

// Restoring the caller's device with the runtime would make a context on GPU 0 for a thread that had none.
DeviceScope::DeviceScope(int device, std::nothrow_t /*tag*/) noexcept {
  static const auto kGetCurrent = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  const bool is_saved = kGetCurrent != nullptr && kGetCurrent(&previous_) == CUDA_SUCCESS;
  status_ = is_saved ? cudaSetDevice(device) : cudaErrorInitializationError;
}

DeviceScope::DeviceScope(int device) : DeviceScope(device, std::nothrow) { check(status_, "cudaSetDevice"); }

DeviceScope::~DeviceScope() {
  static const auto kSetCurrent = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  if (status_ == cudaSuccess && kSetCurrent != nullptr) kSetCurrent(previous_);
}

DeviceMemory allocate_memory(std::size_t size) {
  void* memory = nullptr;
  if (const cudaError_t status = cudaMalloc(&memory, size); status != cudaSuccess)
    check(status, fmt::format("allocating {} bytes on the GPU", size));
  return DeviceMemory(memory);
}

Event create_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  return Event(event);
}

Stream::Stream(int device) : device_(device) {
  const DeviceScope scope(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream);
  workspace_ = allocate_memory(kWorkspaceBytes);
}

void Stream::begin_capture() const {
  check(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
}

GraphExecutable Stream::end_capture() const {
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(get(), &captured), "cudaStreamEndCapture");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, captured, 0), "cudaGraphInstantiate");
  return GraphExecutable(executable);
}

}  // namespace ferrule::detail::cuda
