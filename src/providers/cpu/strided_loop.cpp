#include "providers/cpu/strided_loop.hpp"

namespace ferrule::detail::cpu {

Strides dense_strides(const Shape& shape) {
  Strides strides{};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& shape, const Shape& target) {
  const Strides dense = dense_strides(shape);
  const std::size_t missing = target.rank() - shape.rank();
  Strides strides{};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    strides[missing + axis] = shape[axis] == 1 ? 0 : dense[axis];
  }
  return strides;
}

StridedLoop::StridedLoop(const Shape& shape, std::initializer_list<Strides> operands)
    : count_(shape.element_count()) {
  if (count_ == 0) return;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    Axis next{.size = shape[axis]};
    Axis& inner = axes_[rank_ - 1];
    bool contiguous = true;
    std::size_t operand = 0;
    for (const Strides& strides : operands) {
      next.steps[operand] = strides[axis];
      contiguous = contiguous && strides[axis] == inner.steps[operand] * inner.size;
      ++operand;
    }
    if (inner.size == 1) {
      inner = next;
    } else if (contiguous) {
      inner.size *= next.size;
    } else {
      axes_[rank_++] = next;
    }
  }
}

StridedLoop::Offsets StridedLoop::locate(std::int64_t position, Index& index) const {
  Offsets offsets{};
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    index[axis] = position % axes_[axis].size;
    position /= axes_[axis].size;
    advance(offsets, axis, index[axis]);
  }
  return offsets;
}

}  // namespace ferrule::detail::cpu
