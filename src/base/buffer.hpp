#pragma once

#include <cstddef>
#include <utility>

namespace ferrule::detail {

/// A cache line, and the widest vector.
inline constexpr std::size_t kAlignment = 64;

/// Uninitialized host memory, aligned to `kAlignment`. Large buffers lie on huge pages where the system
/// allows it. Failing to allocate is an `OutOfMemory` error.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size);
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  /// Makes room for `size` bytes. Returns true if the buffer had to move, which loses its content. If that
  /// fails, the buffer stays as it was.
  bool reserve(std::size_t size);

 private:
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace ferrule::detail
