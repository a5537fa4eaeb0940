// Cutting and joining host tensors of any element type, for sequences and loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/value.hpp"

namespace ferrule::detail {

/// A new tensor with `count` positions of an axis, from `first` on.
Tensor slice(const Tensor& tensor, std::size_t axis, std::int64_t first, std::int64_t count);
/// A new tensor with one position of an axis, and without that axis.
Tensor pick(const Tensor& tensor, std::size_t axis, std::int64_t position);

/// Join one or more tensors along an axis of theirs, or along a new one. Shapes that disagree are an error.
Tensor concatenate(std::span<const Value> parts, std::size_t axis);
Tensor stack(std::span<const Value> parts, std::size_t axis);

/// `shape` with another axis before `axis`.
Shape with_axis(const Shape& shape, std::size_t axis, std::int64_t size);

}  // namespace ferrule::detail
