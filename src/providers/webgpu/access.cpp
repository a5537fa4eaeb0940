#include "providers/webgpu/access.hpp"

#include <algorithm>

namespace ferrule::detail::webgpu {
namespace {

std::string element_of(DataType type) {
  switch (type) {
    case DataType::Float32: return "f32";
    case DataType::Int32: return "i32";
    case DataType::Int64: return "vec2i";
    default: return "u32";
  }
}

bool is_word(DataType type) { return type == DataType::Float32 || type == DataType::Int32; }

std::string_view element_at(const Access& access) {
  switch (access.type) {
    case DataType::Bool: return "extractBits($name[i >> 2], u32(i & 3) * 8, 8) != 0";
    case DataType::Float16: return "unpack2x16float($name[i >> 1] >> (u32(i & 1) * 16)).x";
    case DataType::Int64:
      if (access.is_integer) return "$name[i].x";
      return "select(f32($name[i].y) * 4294967296.0 + f32(u32($name[i].x)), f32($name[i].x), $name[i].y == "
             "$name[i].x >> 31)";
    default: return "$name[i]";
  }
}

// What is too large for float16 is left undefined by the built-in packing, and so is its rounding.
constexpr std::string_view kHalves = R"(
fn to_halves(x: vec4f) -> vec2u {
  let size = bitcast<vec4u>(x) & vec4u(0x7fffffffu);
  let normal = (size - 0x38000000u + 0xfffu + ((size >> vec4u(13)) & vec4u(1))) >> vec4u(13);
  let small = vec4u(round(min(abs(x), vec4f(1)) * 16777216.0));
  let finite = min(select(normal, small, size < vec4u(0x38800000u)), vec4u(0x7c00u));
  let bits = select(finite, vec4u(0x7e00u), is_nan(x)) | ((bitcast<vec4u>(x) >> vec4u(16)) & vec4u(0x8000u));
  return bits.xz | (bits.yw << vec2u(16));
})";

/// From `x` to a vector of the stored type.
std::string converted(const Access& access) {
  if (access.type == DataType::Float32) return "vec4f(x)";
  if (access.is_integer) return "x";
  // As on the CPU: the ends of the range for what is outside it, and zero for NaN.
  return "select(select(vec4i(x), vec4i(0x7fffffff), x >= vec4f(2147483648.0)), vec4i(), is_nan(x))";
}

std::string store_statements(const Access& access) {
  if (access.type == DataType::Float16)
    return "let words = to_halves(vec4f(x));\n  $name[at >> 1] = words.x;\n  $name[(at >> 1) + 1] = words.y;";
  if (access.type == DataType::Bool) {
    return fmt::format("$name[at >> 2] = dot(vec4u({}), vec4u(1, 0x100, 0x10000, 0x1000000));",
                       access.is_integer ? "x != vec4i()" : "(bitcast<vec4u>(x) << vec4u(1)) != vec4u()");
  }
  if (access.is_vector && is_word(access.type)) return fmt::format("$name[at >> 2] = {};", converted(access));
  return fmt::format("let y = {};\n", converted(access)) +
         repeated(fmt::format("  if (count > #) {{ $name[at + # * p.$name_stride] = {}; }}\n",
                              access.type == DataType::Int64 ? "vec2i(y[#], y[#] >> 31)" : "y[#]"),
                  4);
}

}  // namespace

Access access_along(const Axis& inner, const Axes& outer, std::size_t k, const Place& place, DataType type) {
  Access access{place, type, inner.strides[k]};
  access.is_vector = access.stride == 1 && inner.size % 4 == 0 && access.origin() % 4 == 0 &&
                     std::ranges::all_of(outer, [&](const Axis& axis) { return axis.strides[k] % 4 == 0; });
  return access;
}

void define_load(Shader& shader, const std::string& name, const Access& access) {
  const std::string scalar = access.is_integer ? "i32" : "f32";
  if (access.is_vector && is_word(access.type)) {
    shader.input(name, access.place, fmt::format("vec4<{}>", element_of(access.type)));
    return shader.define(
        "fn load_$name(at: i32, count: i32) -> vec4<$scalar> { return vec4<$scalar>($name[at >> 2]); }",
        {{"name", name}, {"scalar", scalar}});
  }
  shader.input(name, access.place, element_of(access.type));
  shader.integer(name + "_stride", access.stride);
  shader.define(fmt::format("fn $name_at(i: i32) -> $scalar {{ return $scalar({}); }}\n"
                            "fn load_$name(at: i32, count: i32) -> vec4<$scalar> {{\n  var x: "
                            "vec4<$scalar>;\n{}  return x;\n}}",
                            element_at(access),
                            repeated("  if (count > #) { x[#] = $name_at(at + # * p.$name_stride); }\n", 4)),
                {{"name", name}, {"scalar", scalar}});
}

void define_store(Shader& shader, const std::string& name, const Access& access) {
  const std::string element = element_of(access.type);
  shader.output(name, access.place,
                access.is_vector && is_word(access.type) ? fmt::format("vec4<{}>", element) : element);
  shader.integer(name + "_stride", access.stride);
  if (access.type == DataType::Float16) shader.define(kHalves);
  shader.define(fmt::format("fn store_$name(at: i32, count: i32, x: {}) {{\n  {}\n}}",
                            access.is_integer ? "vec4i" : "vec4f", store_statements(access)),
                {{"name", name}});
}

}  // namespace ferrule::detail::webgpu
