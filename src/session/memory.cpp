#include "ferrule/memory.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "base/fail.hpp"
#include "runtime/device.hpp"
#include "session/selection.hpp"

namespace ferrule {
namespace {

using detail::Device;
using detail::fail;

bool is_host(DeviceId device) { return device.type.is_host_accessible(); }

std::shared_ptr<const detail::Provider> start_on(DeviceId id) {
  const auto ordinal = static_cast<std::int32_t>(id.ordinal);
  try {
    // The caller has named the device, and nothing is computed on it.
    return detail::start_provider(
        to_string(id.type),
        {.cuda = {.device_id = ordinal}, .webgpu = {.device_id = ordinal, .allow_software = true}});
  } catch (const Error& error) {
    fail(ErrorCode::ProviderFailure, "cannot use the memory of {}: {}", id, error.what());
  }
}

/// Calls `body` with a queue on the device that no other thread has.
void with_queue(DeviceId id, detail::FunctionRef<void(Device&)> body) {
  // A queue costs WebGPU little, and one that was kept would stay with a device that is lost.
  if (id.type == DeviceType::WebGpu) return body(*start_on(id)->memory());
  if (id.type != DeviceType::Cuda) {
    fail(ErrorCode::Unsupported,
         "only the host and CUDA and WebGPU devices have memory outside a session, and not {}", id);
  }
  static std::mutex mutex;
  // Never destroyed, since the driver may have gone by then.
  static auto* const kProviders = new std::unordered_map<DeviceId, std::shared_ptr<const detail::Provider>>;
  const std::lock_guard lock(mutex);
  auto& provider = (*kProviders)[id];
  if (!provider) provider = start_on(id);
  body(*provider->memory());
}

}  // namespace

Tensor allocate(DataType type, const Shape& shape, DeviceId device) {
  if (device.type == DeviceType::Cpu) return Tensor::empty(type, shape);
  Tensor tensor;
  with_queue(device, [&](Device& queue) { tensor = detail::allocate_on(queue, type, shape); });
  return tensor;
}

void copy_into(const Tensor& source, Tensor destination) {
  if (source.dtype() != destination.dtype() || source.shape() != destination.shape())
    fail(ErrorCode::InvalidArgument, "cannot copy {} into {}. Give a destination of the same type and shape.",
         source, destination);
  if (destination.is_read_only()) fail(ErrorCode::InvalidArgument, "the destination of a copy is read-only");
  if (source.byte_size() == 0) return;
  const DeviceId from = source.device();
  const DeviceId to = destination.device();
  if (source.dtype() == DataType::String) {
    std::ranges::copy(source.values<std::string>(), destination.data<std::string>());
  } else if (is_host(from) && is_host(to)) {
    std::memmove(destination.bytes(), source.bytes(), source.byte_size());
  } else if (!is_host(from) && !is_host(to) && from != to) {
    const Tensor staged = Tensor::empty(source.dtype(), source.shape());
    copy_into(source, staged);
    copy_into(staged, destination);
  } else {
    with_queue(is_host(from) ? to : from, [&](Device& queue) {
      queue.await_caller();
      detail::enqueue_copy(queue, source, destination);
      queue.synchronize();
    });
  }
}

}  // namespace ferrule
