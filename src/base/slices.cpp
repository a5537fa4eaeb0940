#include "base/slices.hpp"

#include <cstring>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

/// A target whose elements are narrower than a byte must start as zeros.
void copy_run(const Tensor& from, std::int64_t from_index, Tensor& to, std::int64_t to_index,
              std::int64_t count) {
  const auto bits = static_cast<std::int64_t>(bit_width(to.dtype()));
  if (to.dtype() == DataType::String) {
    std::copy_n(from.data<std::string>() + from_index, count, to.data<std::string>() + to_index);
  } else if (bits % 8 == 0) {
    std::memcpy(to.bytes() + to_index * bits / 8, from.bytes() + from_index * bits / 8,
                static_cast<std::size_t>(count * bits / 8));
  } else {
    for (std::int64_t i = 0, source = from_index * bits, target = to_index * bits; i < count * bits;
         ++i, ++source, ++target) {
      to.bytes()[target / 8] |= (from.bytes()[source / 8] >> source % 8 & std::byte{1}) << target % 8;
    }
  }
}

Tensor make_target(DataType type, const Shape& shape) {
  return bit_width(type) % 8 == 0 ? Tensor::empty(type, shape) : Tensor::zeros(type, shape);
}

/// Each part is cut into as many runs as the axes before `axis` have positions, and their runs alternate.
Tensor interleave(std::span<const Value> parts, const Shape& shape, std::size_t axis) {
  Tensor result = make_target(parts.front().tensor().dtype(), shape);
  if (result.element_count() == 0) return result;
  const std::int64_t rows = shape.element_count(0, axis);
  std::int64_t offset = 0;
  for (const Value& part : parts) {
    const std::int64_t run = part.tensor().element_count() / rows;
    for (std::int64_t row = 0; row < rows && run > 0; ++row)
      copy_run(part.tensor(), row * run, result, row * (result.element_count() / rows) + offset, run);
    offset += run;
  }
  return result;
}

void require_joinable(const Tensor& first, const Tensor& other, const Shape& compared) {
  if (first.dtype() != other.dtype() || first.shape() != compared)
    fail(ErrorCode::InvalidArgument, "tensors of {} and {} cannot be joined", first, other);
}

}  // namespace

Tensor slice(const Tensor& tensor, std::size_t axis, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  const std::int64_t size = std::exchange(shape[axis], count);
  Tensor result = make_target(tensor.dtype(), shape);
  if (result.element_count() == 0) return result;
  const std::int64_t inner = shape.element_count(axis + 1, shape.rank());
  for (std::int64_t row = 0, rows = shape.element_count(0, axis); row < rows; ++row)
    copy_run(tensor, (row * size + first) * inner, result, row * count * inner, count * inner);
  return result;
}

Tensor pick(const Tensor& tensor, std::size_t axis, std::int64_t position) {
  Shape shape;
  for (std::size_t i = 0; i < tensor.shape().rank(); ++i) {
    if (i != axis) shape.push_back(tensor.shape()[i]);
  }
  return slice(tensor, axis, position, 1).reshaped(shape);
}

Tensor concatenate(std::span<const Value> parts, std::size_t axis) {
  const Tensor& first = parts.front().tensor();
  Shape shape = first.shape();
  for (const Value& part : parts.subspan(1)) {
    Shape other = part.tensor().shape();
    if (other.rank() == shape.rank())
      shape[axis] = checked_add(shape[axis], std::exchange(other[axis], first.shape()[axis]));
    require_joinable(first, part.tensor(), other);
  }
  return interleave(parts, shape, axis);
}

Tensor stack(std::span<const Value> parts, std::size_t axis) {
  const Tensor& first = parts.front().tensor();
  for (const Value& part : parts) require_joinable(first, part.tensor(), part.tensor().shape());
  return interleave(parts, with_axis(first.shape(), axis, std::ssize(parts)), axis);
}

Shape with_axis(const Shape& shape, std::size_t axis, std::int64_t size) {
  Shape result;
  for (std::size_t i = 0; i <= shape.rank(); ++i)
    result.push_back(i < axis ? shape[i] : i == axis ? size : shape[i - 1]);
  return result;
}

}  // namespace ferrule::detail
