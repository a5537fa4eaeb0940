// Values as JSON. A tensor is nested arrays, a sequence an array, a map an object, and an empty optional
// null. JSON has no NaN or infinities, so they are the strings "NaN", "Infinity" and "-Infinity". A complex
// number is {"real": ..., "imag": ...}.
#pragma once

#include <cstddef>
#include <string_view>

#include "ferrule/model_info.hpp"
#include "ferrule/value.hpp"
#include "terminal.hpp"

namespace ferrule::cli {

/// The element type comes from `type`, and the shape from the text.
Value parse_json_value(std::string_view given, const ValueType& type);

Json value_to_json(const Value& value);
Json element_to_json(const Tensor& tensor, std::size_t index);

}  // namespace ferrule::cli
