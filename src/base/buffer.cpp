#include "base/buffer.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;
// The largest base page of the supported systems.
constexpr std::size_t kPage = std::size_t{64} << 10U;

std::size_t mapped_size(std::size_t size) { return (size + kPage - 1) / kPage * kPage; }

/// Maps memory that starts on a huge page. Its last part stays on small pages, so that none is wasted.
void* map_huge(std::size_t size) {
  if (size > PTRDIFF_MAX) return nullptr;
  const std::size_t length = mapped_size(size);
  void* mapping =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapping) + head;
  if (head > 0) munmap(mapping, head);
  munmap(start + length, kHugePage - head);
#ifdef MADV_HUGEPAGE
  madvise(start, length, MADV_HUGEPAGE);
#endif
  return start;
}

}  // namespace

Buffer::Buffer(std::size_t size) : size_(size) {
  data_ = static_cast<std::byte*>(
      size >= kHugePage ? map_huge(size) : operator new(size, std::align_val_t{kAlignment}, std::nothrow));
  if (data_ == nullptr) fail(ErrorCode::OutOfMemory, "could not allocate {} bytes", size);
}

Buffer::~Buffer() {
  if (size_ >= kHugePage) {
    munmap(data_, mapped_size(size_));
  } else {
    operator delete(data_, std::align_val_t{kAlignment});
  }
}

bool Buffer::reserve(std::size_t size) {
  if (data_ != nullptr && size <= size_) return false;
  *this = Buffer(size);
  return true;
}

}  // namespace ferrule::detail
