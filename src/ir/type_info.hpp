#pragma once

#include <cstdint>
#include <memory>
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
  /// The element type of a tensor, or the key type of a map.
  DataType dtype = DataType::Undefined;
  /// Absent if the rank is unknown.
  std::optional<Dims> dims{};
  /// The elements of a small int32, int64 or bool tensor, in row-major order, where any are known.
  std::optional<Dims> contents{};
  /// For the other kinds, what holds for each of their items; null if nothing is known.
  std::shared_ptr<const TypeInfo> item{};
  /// A container that certainly holds nothing, so that only the element type of `item` counts.
  bool is_empty = false;

  static TypeInfo container(ValueKind kind, TypeInfo item, DataType key = DataType::Undefined);

  bool has_rank(std::size_t rank) const { return dims && dims->size() == rank; }
  /// The shape, if every size is a constant.
  std::optional<Shape> static_shape() const;
};

/// Whether tensors of this type can have `contents`.
constexpr bool has_contents(DataType type) {
  return type == DataType::Int64 || type == DataType::Int32 || type == DataType::Bool;
}

/// What holds for a value that is one of two. Different kinds or element types are an `InvalidModel` error.
TypeInfo either(const TypeInfo& a, const TypeInfo& b);

/// Such as "float32[batch,384]", "float32[...]" if the rank is unknown, or "sequence<int64[]>".
std::string to_string(const TypeInfo& type);

}  // namespace ferrule::detail

template <>
struct fmt::formatter<ferrule::detail::TypeInfo>
    : ferrule::detail::ToStringFormatter<ferrule::detail::TypeInfo> {};
