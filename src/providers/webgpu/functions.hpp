// What a shader can do to elements, four at a time.
#pragma once

#include <string>
#include <string_view>

#include "base/element_function.hpp"

namespace ferrule::detail::webgpu {

class Shader;

/// The functions that every shader may call.
extern const std::string_view kLibrary;

/// WGSL's sine and cosine need be right to only 11 bits, and only from -pi to pi.
bool has_formula(ElementFunction function);

/// The operation as an expression of `x`, and of `y` and `z` if it takes them. All are vec4f or, with
/// `is_integer`, vec4i. `name` is the prefix of the parameters that it adds to the shader.
std::string formula_of(Shader& shader, const std::string& name, const ElementOperation& operation,
                       bool is_integer = false);

}  // namespace ferrule::detail::webgpu
