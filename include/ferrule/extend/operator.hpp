// Operators of your own, for `Options::custom_operators`.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ferrule/model_info.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

using AttributeValue = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>,
                                    std::vector<float>, std::vector<std::string>>;
using AttributeMap = std::map<std::string, AttributeValue, std::less<>>;

/// An operator on tensors. Its functions may be called from several threads at once, and refuse a node or its
/// inputs by throwing. Its nodes are never folded or merged, so it may have state.
struct CustomOperator {
  std::string domain{};
  std::string type{};
  /// The first version of the domain that it serves. A node gets the latest that its model's import allows.
  std::int64_t since = 1;

  /// Gives the type of each output. It is called while the model loads, when sizes and ranks may be open, and
  /// again before the kernel whenever the shapes have changed. An omitted input has the type `Undefined`. An
  /// output whose shape depends on the data is left open.
  std::function<std::vector<ValueType>(std::span<const ValueType> inputs, const AttributeMap& attributes)>
      shape_rule{};

  /// Fills the outputs, or assigns tensors of its own to them; it must assign those that the rule left open.
  /// The inputs are valid only during the call, and an omitted one is `Tensor()`.
  std::function<void(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                     const AttributeMap& attributes)>
      kernel{};
};

}  // namespace ferrule
