#pragma once

#include "providers/webgpu/gpu.hpp"
#include "runtime/device.hpp"

namespace ferrule::detail::webgpu {

/// A session's work on the device. It is collected until the host needs a result, and is then one submission.
class Queue final : public Device {
 public:
  explicit Queue(const WebGpuOptions& options);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() override;

  DeviceId id() const override { return id_; }
  std::size_t alignment() const override { return kBindingAlignment; }
  std::shared_ptr<std::byte> allocate(std::size_t size) override { return gpu_.allocate(size); }
  void copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) override;
  void synchronize() override;
  std::optional<std::string> why_no_recording() const override { return "the steps run on WebGPU"; }

  Gpu& gpu() const { return gpu_; }
  void enqueue(std::shared_ptr<Dispatch> dispatch) { commands_.emplace_back(std::move(dispatch)); }

  /// A word that a kernel sets if an index is out of range. It also stands in for tensors with no elements.
  const Tensor& fault();
  /// Makes the next submission read that word back.
  void watch_fault() { watches_fault_ = true; }

 private:
  void submit();

  Gpu& gpu_;
  DeviceId id_;
  std::vector<Command> commands_;
  std::optional<Tensor> fault_;
  bool watches_fault_ = false;
  bool has_faulted_ = false;
};

}  // namespace ferrule::detail::webgpu
