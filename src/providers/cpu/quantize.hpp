// The parts of the quantization family.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// The elements from one position along `axis` to the next, in a tensor that is not empty.
inline std::int64_t elements_after(const Shape& shape, std::size_t axis) {
  std::int64_t count = 1;
  while (++axis < shape.rank()) count *= shape[axis];
  return count;
}

/// Pack and Unpack.
void add_packing_kernels(KernelRegistry& registry);
/// DequantizePacked.
void add_block_format_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
