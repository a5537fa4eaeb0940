#pragma once

#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/options.hpp"
#include "providers/cuda/seam/gpu.hpp"
#include "runtime/device.hpp"

namespace ferrule::detail::cuda {

using OpenGpu = std::unique_ptr<Gpu> (*)(int device);

/// A session's stream as the executor sees it. It takes `capture_mutex` for all that needs it.
class CudaDevice final : public Device {
 public:
  CudaDevice(OpenGpu open, const CudaOptions& options);

  DeviceId id() const override { return {DeviceType::Cuda, static_cast<std::uint32_t>(options_.device_id)}; }
  std::shared_ptr<std::byte> allocate(std::size_t size) override;
  std::shared_ptr<std::byte> allocate_pinned(std::size_t size) override;
  void copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) override;
  void synchronize() override;
  void await_caller() override { gpu_->await_default_stream(); }
  std::optional<std::string> why_no_recording() const override;
  std::unique_ptr<Recording> record(FunctionRef<void()> enqueue) override;

  Gpu& gpu() const { return *gpu_; }
  bool allows_tf32() const { return options_.tf32; }
  /// Where kernels report bad data, which `synchronize` raises.
  Fault* fault() const { return reinterpret_cast<Fault*>(fault_.get()); }

  using Problem = std::variant<Product, Convolution>;
  /// As `Gpu::plan`. Layers with one problem share their routine, which is then chosen only once.
  std::shared_ptr<const Routine> plan(const Problem& problem, Choice choice);

 private:
  CudaOptions options_;
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<std::byte> fault_;
  std::vector<std::pair<Problem, std::weak_ptr<const Routine>>> routines_;
};

}  // namespace ferrule::detail::cuda
