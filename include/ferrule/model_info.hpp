#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/data_type.hpp"
#include "ferrule/value.hpp"

namespace ferrule {

/// A declared dimension: a fixed size, a named symbol, or (with neither) unknown.
struct Dimension {
  std::optional<std::int64_t> size{};
  std::string symbol{};

  friend bool operator==(const Dimension&, const Dimension&) = default;
};

/// The declared type of an input or output.
struct ValueType {
  ValueKind kind = ValueKind::Tensor;
  /// The element type of a tensor, or the key type of a map.
  DataType dtype = DataType::Undefined;
  /// A tensor's dimensions: absent if the rank is unknown, empty for a scalar.
  std::optional<std::vector<Dimension>> shape{};
  /// For the other kinds, one entry: the type of their items.
  std::vector<ValueType> item{};
};

/// Such as "float32[batch,3,?,?]", "int64[]", "float32[...]" or "sequence<map<string,float32[]>>".
std::string to_string(const ValueType& type);

struct ValueInfo : ValueType {
  std::string name{};
};

/// What a model declares about itself. In a session, `dimension_overrides` are applied, and the sizes of
/// outputs that follow from those of the inputs are filled in.
struct ModelInfo {
  /// The inputs that every run must be given, unless their type is an optional.
  std::vector<ValueInfo> inputs;
  /// Inputs that have a default in the model, which a run may replace.
  std::vector<ValueInfo> overridable_inputs;
  std::vector<ValueInfo> outputs;
  /// Domain to version; the default domain is "ai.onnx".
  std::map<std::string, std::int64_t> opsets;
  std::map<std::string, std::string> metadata;
  std::int64_t ir_version = 0;
  std::int64_t model_version = 0;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
};

}  // namespace ferrule
