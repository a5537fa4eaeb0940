#pragma once

#include <span>
#include <vector>

#include "providers/cuda/plan.hpp"

namespace ferrule::detail::cuda {

/// A tensor whose strides count elements.
struct Strided {
  Place place;
  Ints strides;
};

void plan_copy(Plan& plan, DataType type, std::span<const std::int64_t> sizes, const Strided& from,
               const Strided& to);
/// To a dense result.
void plan_copy(Plan& plan, DataType type, const Shape& shape, const Strided& from, Place to);

/// Places a source of `sizes` at `before` in a dense result of `shape`. The border and the constant are those
/// of `args`, by default zeros.
void plan_pad(Plan& plan, DataType type, std::span<const std::int64_t> sizes, const Strided& from,
              const Ints& before, const Shape& shape, Place to, Pad args = {}, Place fill = {});
/// Repeats a host tensor's one element.
void plan_fill(Plan& plan, const Tensor& element, std::int64_t count, Place to);

/// Takes slices of a dense tensor along an axis.
void plan_gather(Plan& plan, DataType type, const Shape& shape, std::size_t axis, Place from, Place indices,
                 DataType index_type, std::int64_t index_count, Place to);

/// The largest power of two, up to 16, that divides this many bytes.
inline std::int64_t unit_dividing(std::int64_t bytes) { return (bytes | 16) & -(bytes | 16); }

}  // namespace ferrule::detail::cuda
