#include "providers/cuda/nvidia/stream.hpp"

#include "base/fail.hpp"

namespace ferrule::detail::cuda {

void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::OutOfMemory : ErrorCode::ProviderFailure,
       "{} failed: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
}

DeviceScope::DeviceScope(int device) : device_(device) {
  check(cudaGetDevice(&previous_), "cudaGetDevice");
  // Even the same device is set: that binds its context to a new thread, which the libraries need.
  check(cudaSetDevice(device), "cudaSetDevice");
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) cudaSetDevice(previous_);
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
