#pragma once

#include <cstddef>
#include <memory>

#include "runtime/device.hpp"
#include "runtime/provider_fault.hpp"

namespace ferrule::detail {

/// An address space: the host's, or that of one provider's device.
struct Memory {
  /// Null for the host.
  std::shared_ptr<Device> device;
  ProviderId provider = 0;

  DeviceId id() const { return device ? device->id() : DeviceId{}; }

  std::size_t alignment() const { return device ? device->alignment() : kAlignment; }

  /// Calls `body` with the device, and lays its errors at the provider's door.
  template <typename Body>
  auto with_device(const Body& body) const {
    try {
      return body(*device);
    } catch (const Error& error) {
      blame(provider, error, error);
    }
  }

  Tensor allocate(DataType type, const Shape& shape) const;
};

/// Uninitialized bytes in any memory, which grow on demand.
class MemoryBlock {
 public:
  explicit MemoryBlock(const Memory& memory) : memory_(&memory) {}

  std::byte* data() { return bytes_.bytes(); }

  /// Makes room for `size` bytes. Returns true if the block had to move, which loses its content. If that
  /// fails, the block stays as it was.
  bool reserve(std::size_t size);

 private:
  const Memory* memory_;
  Tensor bytes_;
};

}  // namespace ferrule::detail
