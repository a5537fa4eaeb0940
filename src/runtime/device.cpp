#include "runtime/device.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/memory_ledger.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::detail {
namespace {

/// An empty tensor gets a byte too, so that every tensor has an address.
std::size_t size_to_allocate(DataType type, const Shape& shape) {
  if (type == DataType::String) fail(ErrorCode::InvalidArgument, "strings cannot be on a device");
  return std::max<std::size_t>(byte_size(type, shape.element_count()), 1);
}

}  // namespace

std::shared_ptr<std::byte> Device::allocate_pinned(std::size_t size) {
  const auto buffer = std::make_shared<Buffer>(size);
  return {buffer, buffer->data()};
}

std::unique_ptr<Recording> Device::record(FunctionRef<void()> /*enqueue*/) {
  fail(ErrorCode::Internal, "{} cannot record its work", id());
}

std::shared_mutex& capture_mutex() {
  // Never destroyed, since a session may be released after the program's own statics.
  static auto* const kMutex = new std::shared_mutex;
  return *kMutex;
}

Tensor placeholder_on(DeviceId device) {
  return Tensor::view(static_cast<void*>(nullptr), DataType::UInt8, {0}, {}, device);
}

Tensor allocate_on(Device& device, DataType type, const Shape& shape) {
  const std::size_t size = size_to_allocate(type, shape);
  MemoryLedger::Charge charge(size);
  const std::shared_ptr<std::byte> memory = device.allocate(size);
  std::shared_ptr<const void> owner = memory;
  charge.attach_to(owner);
  return Tensor::view(memory.get(), type, shape, owner, device.id());
}

Tensor allocate_pinned(Device& device, DataType type, const Shape& shape) {
  const std::shared_ptr<std::byte> memory = device.allocate_pinned(size_to_allocate(type, shape));
  return Tensor::view(memory.get(), type, shape, memory);
}

void enqueue_copy(Device& device, const Tensor& from, Tensor& to) {
  if (from.byte_size() == 0) return;
  const CopyKind kind = from.device() != device.id() ? CopyKind::Upload
                        : to.device() != device.id() ? CopyKind::Download
                                                     : CopyKind::Within;
  device.copy(kind, from.bytes(), to.bytes(), from.byte_size());
}

Tensor upload(Device& device, const Tensor& tensor) {
  Tensor copy = allocate_on(device, tensor.dtype(), tensor.shape());
  enqueue_copy(device, tensor, copy);
  return copy;
}

}  // namespace ferrule::detail
