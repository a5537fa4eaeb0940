// Values and types on their way to ONNX Runtime and back. These functions throw `Ort::Exception` too.
#pragma once

#include "ir/type_info.hpp"
#include "providers/ort/library.hpp"

namespace ferrule::detail::ort {

/// Whether the C API has a form for values of this type. What is not known of a type does not count.
bool can_cross(const TypeInfo& type);

/// The kinds and element types, without shapes.
TypeInfo type_from_ort(const Ort::TypeInfo& type);

/// Views elements that are not strings, at any alignment.
Ort::Value view_for_ort(const std::byte* elements, std::size_t size, DataType type, const Shape& shape);

/// `type` is as `type_from_ort` gives it. The result views the elements of tensors, apart from strings. An
/// optional that holds nothing gives null.
Ort::Value to_ort(const Value& value, const TypeInfo& type);

/// A tensor keeps `value` alive, and copies no elements but strings.
Value from_ort(Ort::Value value, const TypeInfo& type);

}  // namespace ferrule::detail::ort
