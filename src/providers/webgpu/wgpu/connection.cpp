#include "providers/webgpu/wgpu/connection.hpp"

#include <utility>

#include "base/fail.hpp"

namespace ferrule::detail::webgpu {

Connection::Connection(const WebGpuOptions& options) {
  thread_.call([&] { open(options); });
}

// wgpu-native calls all of these back before the call that caused them returns.
void Connection::open(const WebGpuOptions& options) {
  const Adapter adapter = choose_adapter(options);
  adapter_ = adapter.info;
  WGPUDeviceDescriptor descriptor{};
  descriptor.requiredLimits = &adapter.limits;
  descriptor.deviceLostCallbackInfo.mode = WGPUCallbackMode_AllowSpontaneous;
  descriptor.deviceLostCallbackInfo.userdata1 = this;
  descriptor.deviceLostCallbackInfo.callback = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView,
                                                  void* self,
                                                  void*) { static_cast<Connection*>(self)->is_lost_ = true; };
  descriptor.uncapturedErrorCallbackInfo.userdata1 = this;
  descriptor.uncapturedErrorCallbackInfo.callback = [](const WGPUDevice*, WGPUErrorType type,
                                                       WGPUStringView message, void* self, void*) {
    static_cast<Connection*>(self)->note(
        type == WGPUErrorType_OutOfMemory ? ErrorCode::OutOfMemory : ErrorCode::ProviderFailure,
        to_text(message));
  };
  WGPURequestDeviceCallbackInfo answer{};
  answer.mode = WGPUCallbackMode_AllowSpontaneous;
  answer.userdata1 = this;
  answer.callback = [](WGPURequestDeviceStatus status, WGPUDevice opened, WGPUStringView message, void* self,
                       void*) {
    static_cast<Connection*>(self)->device_ = opened;
    if (status != WGPURequestDeviceStatus_Success)
      static_cast<Connection*>(self)->note(ErrorCode::ProviderFailure, to_text(message));
  };
  wgpuAdapterRequestDevice(adapter.handle.get(), &descriptor, answer);
  check();
  queue_ = wgpuDeviceGetQueue(device_);
}

void Connection::call(FunctionRef<void()> job) {
  thread_.call([&] {
    error_.reset();
    check();
    std::unique_lock lock(discarded_mutex_);
    const std::vector<std::function<void()>> releases = std::exchange(discarded_, {});
    lock.unlock();
    for (const auto& release : releases) release();
    job();
    check();
  });
}

void Connection::discard(std::function<void()> release, bool is_urgent) noexcept {
  if (!is_usable()) return;
  if (thread_.is_current()) return release();
  try {
    std::unique_lock lock(discarded_mutex_);
    discarded_.push_back(std::move(release));
    lock.unlock();
    if (is_urgent) call([] {});
  } catch (const std::exception&) {
    // The device is lost, and its next user is told so.
  }
}

void Connection::check() {
  if (is_lost_) fail(ErrorCode::ProviderFailure, "the WebGPU device is lost");
  if (const std::optional<Error> error = std::exchange(error_, std::nullopt)) throw Error(*error);
}

Handle<WGPUBuffer> Connection::create_buffer(std::size_t size, WGPUBufferUsage usage) {
  WGPUBufferDescriptor descriptor{};
  descriptor.usage = usage;
  descriptor.size = size;
  Handle<WGPUBuffer> buffer(wgpuDeviceCreateBuffer(device_, &descriptor));
  check();
  return buffer;
}

void Connection::note(ErrorCode code, const std::string& message) {
  // wgpu-native 27 passes most of both on as validation errors, so that only their text tells.
  if (message.find("device is lost") != std::string::npos) is_lost_ = true;
  if (message.find("Not enough memory") != std::string::npos) code = ErrorCode::OutOfMemory;
  if (!error_) error_.emplace(code, fmt::format("{} reports: {}", adapter_.name, message));
}

}  // namespace ferrule::detail::webgpu
