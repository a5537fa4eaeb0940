#include "runtime/memory.hpp"

#include "base/memory_ledger.hpp"

namespace ferrule::detail {

Tensor Memory::allocate(DataType type, const Shape& shape) const {
  if (!device) return Tensor::empty(type, shape);
  return with_device([&](Device& own) { return allocate_on(own, type, shape); });
}

bool MemoryBlock::reserve(std::size_t size) {
  if (bytes_.dtype() != DataType::Undefined && size <= bytes_.byte_size()) return false;
  // The content is not copied, so the old block and the new are never both in use.
  MemoryLedger::keep(size - bytes_.byte_size());
  const MemoryLedger::Scope counted_above(nullptr);
  bytes_ = memory_->allocate(DataType::UInt8, {static_cast<std::int64_t>(size)});
  return true;
}

}  // namespace ferrule::detail
