// A provider for tests, written against the public interface.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule {

/// Its addresses crash the host if it reads them, and its work waits in a queue until it is synchronized. It
/// counts its traffic, and fails on demand. It must outlive its sessions.
class FakeAccelerator {
 public:
  enum class Failure : std::uint8_t { None, Start, Build, Launch, Queue, Upload, Allocation };
  using Queue = std::vector<std::function<void()>>;

  explicit FakeAccelerator(std::string provider = "fake", std::uint32_t id = 7);
  FakeAccelerator(const FakeAccelerator&) = delete;
  FakeAccelerator& operator=(const FakeAccelerator&) = delete;
  ~FakeAccelerator();

  ProviderEntry entry();
  /// With it in the registry.
  Options options(ProviderSelection selection);
  /// Where the host can see what a tensor on the device holds.
  std::vector<float> peek(const Tensor& tensor) const;

  const std::string name;
  const DeviceId device;
  /// On float32. Any other that a test adds copies its input.
  std::set<std::string> operators = {"Add", "Mul", "Neg", "Relu", "Reshape"};

  std::atomic<Failure> failure = Failure::None;
  /// `Launch` and `Queue` spare this many kernels.
  std::atomic<int> good_launches = 0;
  ErrorCode failure_code = ErrorCode::ProviderFailure;

  std::atomic<int> launches = 0;
  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  std::atomic<std::size_t> uploaded_bytes = 0;
  std::atomic<int> live_allocations = 0;
  /// Of the last session that started it.
  ProviderSettings settings;
  std::shared_ptr<Queue> queue;

 private:
  class Memory;
  class Kernels;

  void fail_if(Failure now) const;

  std::byte* addresses_;
  std::atomic<std::size_t> used_ = 0;
};

}  // namespace ferrule
