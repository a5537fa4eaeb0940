#include "ferrule/shape.hpp"

#include "base/fail.hpp"

namespace ferrule {
namespace {

void check_rank(std::size_t rank) {
  if (rank > kMaxRank) {
    detail::fail(ErrorCode::Unsupported, "a tensor has {} dimensions, and the limit is {}", rank, kMaxRank);
  }
}

}  // namespace

Shape::Shape(std::span<const std::int64_t> dims) : rank_(dims.size()) {
  check_rank(rank_);
  std::copy(dims.begin(), dims.end(), dims_.begin());
}

void Shape::push_back(std::int64_t size) {
  check_rank(rank_ + 1);
  dims_[rank_++] = size;
}

std::int64_t Shape::element_count(std::size_t first, std::size_t last) const {
  // As in NumPy, the sizes that are not zero must have a product, so that any part of a valid shape has one.
  std::int64_t count = 1;
  bool is_empty = false;
  for (std::size_t axis = first; axis < last; ++axis) {
    if (dims_[axis] < 0) detail::fail(ErrorCode::InvalidArgument, "the shape {} has a negative size", *this);
    if (dims_[axis] == 0) {
      is_empty = true;
    } else if (__builtin_mul_overflow(count, dims_[axis], &count)) {
      detail::fail(ErrorCode::OutOfMemory, "the shape {} has too many elements", *this);
    }
  }
  return is_empty ? 0 : count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

}  // namespace ferrule
