// Builds ONNX files for tests. A message is its fields back to back, so parts are joined by concatenation.
#pragma once

#include <cstdint>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <string>
#include <vector>

#include "ferrule/tensor.hpp"

namespace ferrule::onnx_bytes {

using Names = std::vector<std::string>;

inline std::string field(std::uint32_t number, const std::string& bytes) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_bytes(number, bytes);
  return encoded;
}

inline std::string field(std::uint32_t number, std::int64_t value) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_int64(number, value);
  return encoded;
}

inline std::string fields(std::uint32_t number, const Names& values) {
  std::string encoded;
  for (const std::string& value : values) encoded += field(number, value);
  return encoded;
}

inline std::string node(const std::string& type, const Names& inputs, const Names& outputs,
                        const std::string& rest = "") {
  return fields(1, inputs) + fields(2, outputs) + field(4, type) + rest;
}

inline std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + value);
}

inline std::string ints_attribute(const std::string& name, const std::vector<std::int64_t>& values) {
  std::string encoded;
  for (const std::int64_t value : values) encoded += field(8, value);
  return attribute(name, encoded + field(20, 7));
}

/// An input, as a part of a graph. A negative size is open.
inline std::string input(const std::string& name, DataType type, const std::vector<std::int64_t>& shape) {
  std::string dims;
  for (const std::int64_t size : shape) dims += field(1, size < 0 ? field(2, "n") : field(1, size));
  return field(
      11, field(1, name) + field(2, field(1, field(1, static_cast<std::int64_t>(type)) + field(2, dims))));
}

/// An initializer, as a part of a graph.
inline std::string initializer(const std::string& name, const Tensor& value) {
  std::string encoded = field(2, static_cast<std::int64_t>(value.dtype())) + field(8, name);
  for (const std::int64_t size : value.shape()) encoded += field(1, size);
  return field(
      5, encoded + field(9, std::string(reinterpret_cast<const char*>(value.bytes()), value.byte_size())));
}

/// These inputs are float32[2].
inline std::string graph(const Names& inputs, const Names& outputs, const Names& nodes) {
  std::string encoded = fields(1, nodes);
  for (const std::string& name : inputs) encoded += input(name, DataType::Float32, {2});
  for (const std::string& name : outputs) encoded += field(12, field(1, name));
  return encoded;
}

inline std::string model(const std::string& main_graph) {
  return field(1, 10) + field(7, main_graph) + field(8, field(2, 18));
}

inline std::span<const std::byte> as_bytes(const std::string& bytes) {
  return std::as_bytes(std::span(bytes));
}

}  // namespace ferrule::onnx_bytes
