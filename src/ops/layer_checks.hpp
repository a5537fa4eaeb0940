// Checks that the standard's layers share with those outside it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ir/shape_context.hpp"

namespace ferrule::detail {

inline const Dims& dims_of_rank(const ShapeContext& context, std::string_view name, std::size_t index,
                                std::size_t rank) {
  const Dims& dims = context.dims(index);
  context.require(dims.size() == rank, "'{}' must have {} dimensions, but has the shape {}", name, rank,
                  dims);
  return dims;
}

/// The input may be omitted.
inline void require_shape(const ShapeContext& context, std::string_view name, std::size_t index,
                          const Dims& wanted) {
  if (!context.has_input(index) || !context.input(index).dims) return;
  context.require(std::ranges::equal(context.dims(index), wanted, may_equal),
                  "'{}' must have the shape {}, not {}", name, wanted, context.dims(index));
}

/// A required attribute.
inline std::int64_t head_count(const Node& node, std::string_view name) {
  const std::int64_t count = node.attributes.required<std::int64_t>(name);
  if (count < 1) fail(ErrorCode::InvalidModel, "'{}' must be positive, not {}", name, count);
  return count;
}

inline Dim head_size(Dim width, std::int64_t heads) {
  if (width.is_constant() && width.value() % heads != 0)
    fail(ErrorCode::InvalidModel, "a width of {} does not divide into {} heads", width, heads);
  return floor_div(width, heads);
}

}  // namespace ferrule::detail
