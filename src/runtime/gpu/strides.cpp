#include "runtime/gpu/strides.hpp"

#include <algorithm>

namespace ferrule::detail::gpu {

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.rank());
  for (std::size_t axis = 0; axis < shape.rank(); ++axis)
    strides[axis] = shape.element_count(axis + 1, shape.rank());
  return strides;
}

Ints broadcast_strides(const Shape& shape, std::size_t rank) {
  const Ints dense = dense_strides(shape);
  Ints strides(rank);
  for (std::size_t back = 1; back <= std::min(rank, shape.rank()); ++back)
    strides[rank - back] = shape[shape.rank() - back] == 1 ? 0 : dense[shape.rank() - back];
  return strides;
}

Axes merged_axes(std::span<const std::int64_t> sizes, std::span<const Ints> strides) {
  Axes axes;
  for (std::size_t a = 0; a < sizes.size(); ++a) {
    if (sizes[a] == 1) continue;
    Axis axis{sizes[a]};
    bool continues = !axes.empty();
    for (std::size_t k = 0; k < strides.size(); ++k) {
      axis.strides[k] = strides[k][a];
      continues = continues && axes.back().strides[k] == axis.size * axis.strides[k];
    }
    if (continues) {
      axes.back() = {axes.back().size * axis.size, axis.strides};
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

std::int64_t count_of(const Axes& axes) {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

}  // namespace ferrule::detail::gpu
