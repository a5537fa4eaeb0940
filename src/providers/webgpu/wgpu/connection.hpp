#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "ferrule/error.hpp"
#include "providers/webgpu/wgpu/adapters.hpp"
#include "providers/webgpu/wgpu/driver_thread.hpp"

namespace ferrule::detail::webgpu {

/// An open device, and the one way to call it.
class Connection {
 public:
  explicit Connection(const WebGpuOptions& options);

  const AdapterInfo& adapter() const { return adapter_; }
  bool is_usable() const { return !is_lost_ && thread_.is_alive(); }

  /// Runs the job on the device's thread, and throws the first error that it caused.
  void call(FunctionRef<void()> job);
  /// Deletes an object on that thread: before the next job, or if `is_urgent` now. Those of a device that is
  /// lost are left, since releasing them may fail too.
  template <typename Object>
  void discard(const Object* object, bool is_urgent) noexcept {
    discard([object] { delete object; }, is_urgent);
  }

  // For jobs.
  WGPUDevice device() const { return device_; }
  WGPUQueue queue() const { return queue_; }
  /// Throws the first error since the last check. Submitting what has one would abort.
  void check();
  Handle<WGPUBuffer> create_buffer(std::size_t size, WGPUBufferUsage usage);

 private:
  void open(const WebGpuOptions& options);
  void discard(std::function<void()> release, bool is_urgent) noexcept;
  void note(ErrorCode code, const std::string& message);

  DriverThread thread_;
  AdapterInfo adapter_;
  WGPUDevice device_ = nullptr;
  WGPUQueue queue_ = nullptr;
  std::optional<Error> error_;
  std::atomic<bool> is_lost_ = false;
  std::mutex discarded_mutex_;
  std::vector<std::function<void()>> discarded_;
};

}  // namespace ferrule::detail::webgpu
