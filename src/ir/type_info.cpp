#include "ir/type_info.hpp"

namespace ferrule::detail {

std::optional<Shape> TypeInfo::static_shape() const {
  if (!dims) return std::nullopt;
  Shape shape;
  for (const Dim dim : *dims) {
    if (!dim.is_constant()) return std::nullopt;
    shape.push_back(dim.value());
  }
  return shape;
}

TypeInfo TypeInfo::container(ValueKind kind, TypeInfo item, DataType key) {
  item.contents.reset();
  return {.kind = kind, .dtype = key, .item = std::make_shared<const TypeInfo>(std::move(item))};
}

TypeInfo either(const TypeInfo& a, const TypeInfo& b) {
  // Behind an operator that is not understood, a value has no type to disagree with.
  const auto is_untyped = [](const TypeInfo& type) {
    return type.kind == ValueKind::Tensor && type.dtype == DataType::Undefined;
  };
  if (is_untyped(a) || is_untyped(b)) return {};
  if (a.kind != b.kind || a.dtype != b.dtype) fail(ErrorCode::InvalidModel, "types differ: {} and {}", a, b);
  if (a.item && b.item) {
    TypeInfo type = TypeInfo::container(a.kind, either(*a.item, *b.item), a.dtype);
    return a.is_empty ? b : b.is_empty ? a : type;
  }
  TypeInfo type{.kind = a.kind, .dtype = a.dtype};
  if (a.dims && b.has_rank(a.dims->size())) {
    type.dims = a.dims;
    for (std::size_t axis = 0; axis < a.dims->size(); ++axis) {
      if (!same((*a.dims)[axis], (*b.dims)[axis])) (*type.dims)[axis] = Dim::unknown();
    }
  }
  return type;
}

std::string to_string(const TypeInfo& type) {
  if (type.kind != ValueKind::Tensor) {
    const std::string key = type.kind == ValueKind::Map ? fmt::format("{},", type.dtype) : "";
    return fmt::format("{}<{}{}>", to_string(type.kind), key, type.item ? to_string(*type.item) : "?");
  }
  return fmt::format("{}{}", type.dtype, type.dims ? to_string(*type.dims) : "[...]");
}

}  // namespace ferrule::detail
