#include "onnx/constant_node.hpp"

#include <optional>
#include <string>
#include <vector>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

template <typename T>
std::optional<Weight> scalar(const Attribute& attribute) {
  const T* value = std::get_if<T>(&attribute);
  if (value == nullptr) return std::nullopt;
  return Weight::of(Tensor::from(std::vector{*value}, {}));
}

template <typename T>
std::optional<Weight> list(const Attribute& attribute) {
  const auto* values = std::get_if<std::vector<T>>(&attribute);
  if (values == nullptr) return std::nullopt;
  return Weight::of(Tensor::from(*values, {static_cast<std::int64_t>(values->size())}));
}

/// Absent if `Constant` has no attribute of this name and type.
std::optional<Weight> to_weight(std::string_view name, const AttributeProto& proto) {
  if (const auto* weight = std::get_if<Weight>(&proto.value)) {
    if (name == "value" || name == "sparse_value") return *weight;
  }
  if (const auto* text = std::get_if<std::string_view>(&proto.value)) {
    if (name == "value_string") return scalar<std::string>(std::string(*text));
  }
  if (const auto* attribute = std::get_if<Attribute>(&proto.value)) {
    if (name == "value_float") return scalar<float>(*attribute);
    if (name == "value_floats") return list<float>(*attribute);
    if (name == "value_int") return scalar<std::int64_t>(*attribute);
    if (name == "value_ints") return list<std::int64_t>(*attribute);
    if (name == "value_strings") return list<std::string>(*attribute);
  }
  return std::nullopt;
}

}  // namespace

Weight constant_value(const NodeProto& node, const Site& site, std::string_view name) {
  std::optional<Weight> value;
  std::size_t count = 0;
  for (const AttributeProto& attribute : node.attributes) {
    const BoundAttribute bound = bind(attribute, site);
    if (bound.proto == nullptr) continue;
    value = to_weight(attribute.name, *bound.proto);
    ++count;
  }
  if (count != 1 || !value || !node.inputs.empty() || node.outputs.size() != 1) {
    fail(ErrorCode::InvalidModel,
         "node {} (Constant) must have no input, one output, and exactly one attribute: value, sparse_value "
         "or "
         "a value_* of the right type. Export the model again.",
         quote(name));
  }
  return *value;
}

}  // namespace ferrule::detail
