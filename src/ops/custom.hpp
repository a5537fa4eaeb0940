// Users' own operators: their row in the operator table, and calls into their code.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "ferrule/extend/operator.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

/// Why the operator of a node with `custom` cannot serve it; nothing if it can.
std::optional<std::string> custom_decline_reason(const Node& node);

/// The row of every custom node that is not declined. Its rule serves only the load.
const Operator& custom_operator_row();

AttributeMap to_attribute_map(const Attributes& attributes);

/// Calls the user's rule. The result holds valid tensor types, at least one for each output of the node.
std::vector<ValueType> call_shape_rule(const Node& node, std::span<const ValueType> inputs,
                                       const AttributeMap& attributes);

/// Turns whatever `body`, the user's `part`, throws into an `Error`, with `code` unless it has one.
void call_user_code(std::string_view part, ErrorCode code, FunctionRef<void()> body);

}  // namespace ferrule::detail
