#include "runtime/memory.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <utility>

#include "base/memory_ledger.hpp"

namespace ferrule::detail {
namespace {

/// The allocator would keep the pages of an outgrown block, and find no use for them, since the next is
/// larger.
void give_pages_back(Tensor& block) {
  // A multiple of every system's page, and large enough to be worth a call.
  constexpr std::size_t kUnit = std::size_t{64} << 10U;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(block.bytes()) % kUnit;
  if (block.byte_size() >= head + kUnit)
    madvise(block.bytes() + head, (block.byte_size() - head) / kUnit * kUnit, MADV_DONTNEED);
}

}  // namespace

Tensor Memory::allocate(DataType type, const Shape& shape) const {
  if (!device) return Tensor::empty(type, shape);
  return with_device([&](Device& own) { return allocate_on(own, type, shape); });
}

bool MemoryBlock::reserve(std::size_t size) {
  if (bytes_.dtype() != DataType::Undefined && size <= bytes_.byte_size()) return false;
  // The content is not copied, so the old block and the new are never both in use.
  MemoryLedger::keep(size - bytes_.byte_size());
  const MemoryLedger::Scope counted_above(nullptr);
  Tensor old = std::exchange(bytes_, memory_->allocate(DataType::UInt8, {static_cast<std::int64_t>(size)}));
  if (!memory_->device) give_pages_back(old);
  return true;
}

}  // namespace ferrule::detail
