// Single elements of tensors whose type is narrower than a byte. A 6-bit element may lie in two bytes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::detail {

inline unsigned read_packed(const std::byte* data, std::size_t width, std::size_t index) {
  const std::size_t at = index * width / 8;
  const std::size_t shift = index * width % 8;
  auto window = std::to_integer<unsigned>(data[at]);
  if (shift + width > 8) window |= std::to_integer<unsigned>(data[at + 1]) << 8U;
  return window >> shift & ((1U << width) - 1);
}

/// Keeps the low `width` bits of `value`.
inline void write_packed(std::byte* data, std::size_t width, std::size_t index, std::uint64_t value) {
  const std::size_t at = index * width / 8;
  const std::size_t shift = index * width % 8;
  const std::uint64_t mask = ((1U << width) - 1) << shift;
  const std::uint64_t bits = value << shift & mask;
  data[at] = (data[at] & ~static_cast<std::byte>(mask)) | static_cast<std::byte>(bits);
  if (shift + width <= 8) return;
  data[at + 1] = (data[at + 1] & ~static_cast<std::byte>(mask >> 8U)) | static_cast<std::byte>(bits >> 8U);
}

}  // namespace ferrule::detail
