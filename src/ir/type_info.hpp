#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ferrule/value.hpp"
#include "ir/dim.hpp"

namespace ferrule::detail {

/// The longest integer tensor whose contents are followed: a pair for each axis, as Pad takes.
inline constexpr std::int64_t kMaxContents = 2 * kMaxRank;

/// What is known about a value before it exists.
struct TypeInfo {
  ValueKind kind = ValueKind::Tensor;
  DataType dtype = DataType::Undefined;
  /// Absent if the rank is unknown.
  std::optional<Dims> dims{};
  /// The elements of a small int32, int64 or bool tensor, in row-major order, where any are known.
  std::optional<Dims> contents{};

  bool has_rank(std::size_t rank) const { return dims && dims->size() == rank; }
  /// The shape, if every size is a constant.
  std::optional<Shape> static_shape() const;
};

/// Whether tensors of this type can have `contents`.
constexpr bool has_contents(DataType type) {
  return type == DataType::Int64 || type == DataType::Int32 || type == DataType::Bool;
}

/// Such as "float32[batch,384]", or "float32[...]" if the rank is unknown.
std::string to_string(const TypeInfo& type);

}  // namespace ferrule::detail

template <>
struct fmt::formatter<ferrule::detail::TypeInfo>
    : ferrule::detail::ToStringFormatter<ferrule::detail::TypeInfo> {};
