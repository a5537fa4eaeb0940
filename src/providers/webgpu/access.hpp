// How a shader reads and writes four elements of a tensor, of whatever type and stride.
//
// WGSL has only 32-bit types. An int64 is two words, and bools and float16s are packed into words.
#pragma once

#include "providers/webgpu/shader.hpp"

namespace ferrule::detail::webgpu {

struct Access {
  Place place;
  DataType type = DataType::Float32;
  /// From each of the four elements to the next.
  std::int64_t stride = 1;
  /// They are always one whole vector in memory. A bool or float16 result must be.
  bool is_vector = false;
  /// The shader computes in vec4i, and not in vec4f.
  bool is_integer = false;

  /// The place's offset, in elements.
  std::int64_t origin() const { return place.offset / width_of(type); }
};

/// The access to tensor `k` along `inner`, which starts at multiples of four on that axis and anywhere on
/// the `outer` ones.
Access access_along(const Axis& inner, const Axes& outer, std::size_t k, const Place& place,
                    DataType type = DataType::Float32);

/// Defines `fn load_NAME(at: i32, count: i32)`. Elements from `count` on are zeros, unless it is a vector.
void define_load(Shader& shader, const std::string& name, const Access& access);
/// Defines `fn store_NAME(at: i32, count: i32, x)`, which converts as Cast does.
void define_store(Shader& shader, const std::string& name, const Access& access);

}  // namespace ferrule::detail::webgpu
