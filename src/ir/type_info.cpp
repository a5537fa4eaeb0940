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

std::string to_string(const TypeInfo& type) {
  if (type.kind != ValueKind::Tensor) return std::string(to_string(type.kind));
  return fmt::format("{}{}", type.dtype, type.dims ? to_string(*type.dims) : "[...]");
}

}  // namespace ferrule::detail
