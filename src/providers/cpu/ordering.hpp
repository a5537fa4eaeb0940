// What TopK and Unique share: one order on the elements of every type.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/float16.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// top_k.cpp
void add_top_k_kernel(KernelRegistry& registry);
/// unique.cpp
void add_unique_kernel(KernelRegistry& registry);

template <typename T>
using SortKey = std::conditional_t<sizeof(T) <= sizeof(std::int32_t), std::int32_t, std::int64_t>;

/// From a floating-point number's bits, with the sign extended, and from those of its type's infinity.
template <typename Key>
Key float_sort_key(Key bits, Key magnitude_mask, Key infinity) {
  const Key magnitude = bits & magnitude_mask;
  return magnitude > infinity ? magnitude_mask : bits < 0 ? -magnitude : magnitude;
}

/// An integer that sorts as `x` does. The two zeros are equal, and so are all NaNs, which are above infinity.
template <typename T>
SortKey<T> sort_key(T x) {
  using Key = SortKey<T>;
  if constexpr (HalfFloat<T>) {
    return float_sort_key<Key>(static_cast<std::int16_t>(x.bits), 0x7FFF,
                               std::is_same_v<T, Float16> ? 0x7C00 : 0x7F80);
  } else if constexpr (std::is_floating_point_v<T>) {
    return float_sort_key(std::bit_cast<Key>(x), std::numeric_limits<Key>::max(),
                          std::bit_cast<Key>(std::numeric_limits<T>::infinity()));
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(Key)) {
    return static_cast<Key>(x) ^ std::numeric_limits<Key>::min();
  } else {
    return x;
  }
}

}  // namespace ferrule::detail::cpu
