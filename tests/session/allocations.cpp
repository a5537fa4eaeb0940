#include "allocations.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace ferrule::allocations {

std::atomic<std::size_t> made = 0;
std::atomic<std::size_t> freed = 0;
std::atomic<std::size_t> failing = 0;

}  // namespace ferrule::allocations

namespace {

using namespace ferrule::allocations;

void* allocate(std::size_t size, std::size_t alignment) noexcept {
  if (made + 1 == failing && failing.exchange(0) > 0) return nullptr;
  ++made;
  void* memory = nullptr;
  return posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) == 0 ? memory
                                                                                            : nullptr;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void release(void* memory) {
  if (memory != nullptr) ++freed;
  std::free(memory);
}

}  // namespace

void* operator new(std::size_t size) { return or_throw(allocate(size, 1)); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return or_throw(allocate(size, static_cast<std::size_t>(alignment)));
}
void* operator new(std::size_t size, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}
