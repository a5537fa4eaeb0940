// Tensors as axes with strides, which count elements.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/attributes.hpp"

namespace ferrule::detail::gpu {

/// The most that one launch walks together.
inline constexpr std::size_t kMaxTensors = 8;

/// In bytes.
inline std::int64_t width_of(DataType type) { return static_cast<std::int64_t>(bit_width(type) / 8); }

Ints dense_strides(const Shape& shape);
/// Those of a dense tensor that is broadcast to `rank` axes.
Ints broadcast_strides(const Shape& shape, std::size_t rank);

/// An axis, with its stride in each of several tensors.
struct Axis {
  std::int64_t size = 1;
  std::array<std::int64_t, kMaxTensors> strides{};
};
/// The outermost first.
using Axes = std::vector<Axis>;

/// Drops axes of size 1, and joins neighbours that are contiguous in all tensors. One axis always remains.
Axes merged_axes(std::span<const std::int64_t> sizes, std::span<const Ints> strides);
std::int64_t count_of(const Axes& axes);

}  // namespace ferrule::detail::gpu
