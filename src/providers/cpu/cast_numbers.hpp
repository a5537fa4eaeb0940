// Conversion between any two types of real numbers, also those that have several elements to a byte.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "ops/cast.hpp"
#include "providers/cpu/cast.hpp"

namespace ferrule::detail::cpu {

/// The elements that pass through several loops together. A few buffers of them fit the first cache, and they
/// fill whole bytes in every type, so that no two threads write to one byte.
inline constexpr std::int64_t kChunkSize = 1024;

template <typename T>
using Chunk = std::array<T, kChunkSize>;

/// Calls `body(first, length)` for each chunk of `count` elements.
void for_each_chunk(const Threads& threads, std::int64_t count,
                    FunctionRef<void(std::int64_t, std::int64_t)> body);

/// The address of an element whose index is a multiple of 8.
template <typename Byte>
Byte* element_address(Byte* elements, DataType type, std::int64_t index) {
  return elements + index / 8 * static_cast<std::int64_t>(bit_width(type));
}
inline const std::byte* element_address(const Tensor& tensor, std::int64_t index) {
  return element_address(tensor.bytes(), tensor.dtype(), index);
}
inline std::byte* element_address(Tensor& tensor, std::int64_t index) {
  return element_address(tensor.bytes(), tensor.dtype(), index);
}

/// Whether it is bool, an integer or a floating-point type.
inline bool is_real(DataType type) {
  return type == DataType::Bool || is_integer(type) || is_floating_point(type);
}

/// Converts between real types as `converter` does, and to the small floats as `encode_small_floats` does,
/// with one rounding. A float that is out of range for a 4- or 2-bit integer gives zero, as in ml_dtypes.
class NumberCast {
 public:
  NumberCast(DataType from, DataType to, const Float8Rounding& rounding = {});

  /// Converts at most a chunk. `y` may be `x` if they have the same size. Bits left over in its last byte are
  /// cleared.
  void operator()(const void* x, void* y, std::int64_t count) const;
  /// Converts any number of elements.
  void run(const Threads& threads, const void* x, void* y, std::int64_t count) const;

 private:
  DataType from_;
  DataType to_;
  Float8Rounding rounding_;
  bool decodes_;
  bool encodes_;
  /// Between the convertible types that stand in for the two.
  Converter convert_;
};

/// `round_to_odd` for integers, so that what a double cannot hold still decides a tie.
template <std::integral T>
double to_odd_double(T value) {
  if constexpr (sizeof(T) == 8) {
    // A double holds 53 of the 64 bits. In two's complement this works below zero as well.
    constexpr T kLowBits = (1 << 11) - 1;
    const bool is_exact = std::fabs(static_cast<double>(value)) < 0x1p53;
    if (!is_exact && (value & kLowBits) != 0) value = (value & ~kLowBits) | (kLowBits + 1);
  }
  return static_cast<double>(value);
}

}  // namespace ferrule::detail::cpu
