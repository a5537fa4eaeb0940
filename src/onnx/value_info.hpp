#pragma once

#include "ferrule/model_info.hpp"
#include "onnx/wire.hpp"

namespace ferrule::detail {

/// Reads a `ValueInfoProto`. A value that declares no type is a tensor of undefined type and unknown rank,
/// and a sparse tensor counts as a dense one.
ValueInfo read_value_info(Bytes message);

/// Reads the `TypeProto` of the attribute `name`.
ValueType read_attribute_type(Bytes message, std::string_view name);

}  // namespace ferrule::detail
