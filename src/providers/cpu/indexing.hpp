// What the gathers and the scatters share: turning the indices in a tensor into checked offsets.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "providers/cpu/strided_loop.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_gather_kernels(KernelRegistry& registry);
void add_gather_block_quantized_kernel(KernelRegistry& registry);
void add_scatter_kernels(KernelRegistry& registry);

/// Fills `output` with the slices of `data`, seen under `shape`, that the `indices` name along `axis`.
void gather_slices(const Tensor& data, const Shape& shape, std::size_t axis, const Tensor& indices,
                   Tensor& output, const Threads& threads);

/// For GatherElements and ScatterElements: visits the indices, following the place in the data that an index
/// of 0 would name, and the index's own.
StridedLoop element_index_loop(const Shape& data, const Shape& indices, std::size_t axis);

[[noreturn]] void throw_index_out_of_range(std::int64_t index, std::int64_t size);

/// The index counted from the front. Out of range, it is an `InvalidArgument` error.
inline std::int64_t checked_index(std::int64_t index, std::int64_t size) {
  if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(size)) [[likely]]
    return index;
  if (index >= 0 || index < -size) throw_index_out_of_range(index, size);
  return index + size;
}

/// The neighbouring axes of a dense tensor that a tuple of indices addresses.
struct IndexedAxes {
  IndexedAxes(const Shape& data, std::size_t first, std::size_t count);

  template <typename Index>
  std::int64_t offset(const Index* tuple) const {
    std::int64_t sum = 0;
    for (std::size_t i = 0; i < sizes.rank(); ++i) sum += checked_index(tuple[i], sizes[i]) * strides[i];
    return sum;
  }

  Shape sizes;
  Strides strides{};
};

}  // namespace ferrule::detail::cpu
