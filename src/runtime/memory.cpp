#include "runtime/memory.hpp"

namespace ferrule::detail {

Tensor Memory::allocate(DataType type, const Shape& shape) const {
  if (!device) return Tensor::empty(type, shape);
  return with_device([&](Device& own) { return allocate_on(own, type, shape); });
}

bool MemoryBlock::reserve(std::size_t size) {
  if (bytes_.dtype() != DataType::Undefined && size <= bytes_.byte_size()) return false;
  bytes_ = memory_->allocate(DataType::UInt8, {static_cast<std::int64_t>(size)});
  return true;
}

}  // namespace ferrule::detail
