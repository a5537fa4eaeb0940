// Elementwise nodes as lists of operations, which is how the GPU providers run and join them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/element_function.hpp"
#include "ops/elementwise.hpp"

namespace ferrule::detail {

using ElementOperations = std::vector<ElementOperation>;

struct ElementwiseRow {
  enum Domain : std::uint8_t { kFloats = 1, kIntegers = 2, kBoth = kFloats | kIntegers };

  std::string_view type;
  ElementFunction function;
  Domain domain = kFloats;
};

/// The standard operators that are such lists.
std::span<const ElementwiseRow> elementwise_rows();
/// Whether the node's operations are defined on that type. Those of a node without a row take floats.
bool has_operations_for(const Node& node, DataType type);

ElementOperation operation_of(const Activation& activation);
/// What an elementwise node or a chain does to its first input, with each of the others used once, in order.
/// Nothing if there is no such list.
std::optional<ElementOperations> operations_of(const Node& node);
/// Those of an ElementwiseChain.
Attributes to_attributes(const ElementOperations& operations);

}  // namespace ferrule::detail
