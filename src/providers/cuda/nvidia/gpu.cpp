// The real GPU behind the seam, and the module's entry.
#include "providers/cuda/seam/gpu.hpp"

#include <optional>

#include "providers/cuda/nvidia/cublas.hpp"
#include "providers/cuda/nvidia/cudnn.hpp"
#include "providers/cuda/nvidia/kernels.hpp"
#include "providers/cuda/provider.hpp"

namespace ferrule::detail::cuda {
namespace {

// Ampere, the first with TF32.
constexpr int kOldestCapability = 8;

class NvidiaGraph final : public CapturedGraph {
 public:
  NvidiaGraph(const Stream& stream, GraphExecutable executable)
      : stream_(stream), executable_(std::move(executable)) {}
  ~NvidiaGraph() override { teardown_.emplace(stream_.device(), std::nothrow); }

  void launch() const override {
    const DeviceScope scope(stream_.device());
    check(cudaGraphLaunch(executable_.get(), stream_.get()), "cudaGraphLaunch");
  }

 private:
  TeardownScope teardown_;
  const Stream& stream_;
  GraphExecutable executable_;
};

class NvidiaGpu final : public Gpu {
 public:
  NvidiaGpu(int device, int capability) : stream_(device), target_{stream_.get(), capability >= 9} {}
  ~NvidiaGpu() override { teardown_.emplace(stream_.device(), std::nothrow); }

  void* allocate(std::size_t size) override {
    const DeviceScope scope(stream_.device());
    return allocate_memory(size).release();
  }
  void release(void* memory) noexcept override { free_when_idle(cudaFree, memory); }

  void* allocate_pinned(std::size_t size) override {
    const DeviceScope scope(stream_.device());
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, size, cudaHostAllocPortable | cudaHostAllocMapped), "cudaHostAlloc");
    return memory;
  }
  void release_pinned(void* memory) noexcept override { free_when_idle(cudaFreeHost, memory); }

  std::unique_ptr<Routine> plan(const Product& problem, Choice choice) override {
    const DeviceScope scope(stream_.device());
    return (cublas_ ? *cublas_ : cublas_.emplace(stream_)).plan(problem, choice);
  }
  std::unique_ptr<Routine> plan(const Convolution& problem, Choice choice) override {
    const DeviceScope scope(stream_.device());
    return (cudnn_ ? *cudnn_ : cudnn_.emplace(stream_)).plan(problem, choice);
  }

  void copy(Direction direction, const void* from, void* to, std::size_t size) override {
    const DeviceScope scope(stream_.device());
    const cudaMemcpyKind kind = direction == Direction::ToDevice ? cudaMemcpyHostToDevice
                                : direction == Direction::ToHost ? cudaMemcpyDeviceToHost
                                                                 : cudaMemcpyDeviceToDevice;
    check(cudaMemcpyAsync(to, from, size, kind, stream_.get()), "cudaMemcpyAsync");
  }

  void launch(const Launch& kernel) override {
    const DeviceScope scope(stream_.device());
    check(launch_kernel(kernel, target_), "launching a kernel");
  }
  void launch(const Attention& kernel) override {
    const DeviceScope scope(stream_.device());
    check(launch_attention(kernel, target_), "launching the attention kernel");
  }

  void await_default_stream() override {
    const DeviceScope scope(stream_.device());
    if (!caller_done_) caller_done_ = create_event(cudaEventDisableTiming);
    check(cudaEventRecord(caller_done_.get(), cudaStreamLegacy), "cudaEventRecord");
    check(cudaStreamWaitEvent(stream_.get(), caller_done_.get(), 0), "cudaStreamWaitEvent");
  }

  void synchronize() override {
    const DeviceScope scope(stream_.device());
    check(cudaStreamSynchronize(stream_.get()), "the GPU's work");
  }

  void begin_capture() override {
    const DeviceScope scope(stream_.device());
    stream_.begin_capture();
  }
  std::unique_ptr<CapturedGraph> end_capture() override {
    const DeviceScope scope(stream_.device());
    return std::make_unique<NvidiaGraph>(stream_, stream_.end_capture());
  }

 private:
  /// A failure of the work is sticky, so the next call that can report it finds it again.
  void free_when_idle(cudaError_t (*free)(void*), void* memory) const noexcept {
    const DeviceScope scope(stream_.device(), std::nothrow);
    cudaStreamSynchronize(stream_.get());
    free(memory);
  }

  TeardownScope teardown_;
  Stream stream_;
  LaunchTarget target_;
  Event caller_done_;
  // A model without convolutions never pays for starting cuDNN.
  std::optional<Cublas> cublas_;
  std::optional<Cudnn> cudnn_;
};

std::unique_ptr<Gpu> open_gpu(int device) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    fail(ErrorCode::ProviderFailure, "{}. It needs an NVIDIA GPU, and a driver for CUDA {}.",
         cudaGetErrorString(status), CUDART_VERSION / 1000);
  }
  if (device >= count)
    fail(ErrorCode::InvalidArgument, "cuda.device_id is {}, but the GPUs are numbered 0 to {}", device,
         count - 1);
  int capability = 0;
  check(cudaDeviceGetAttribute(&capability, cudaDevAttrComputeCapabilityMajor, device),
        "cudaDeviceGetAttribute");
  if (capability < kOldestCapability) {
    fail(ErrorCode::ProviderFailure, "GPU {} has compute capability {}, and {} is needed", device, capability,
         kOldestCapability);
  }
  return std::make_unique<NvidiaGpu>(device, capability);
}

}  // namespace
}  // namespace ferrule::detail::cuda

const ferrule::detail::ProviderModule* ferrule_provider_module() {
  return &ferrule::detail::cuda::kModule<ferrule::detail::cuda::open_gpu>;
}
