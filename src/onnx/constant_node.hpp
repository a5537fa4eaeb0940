#pragma once

#include <string_view>

#include "ir/weight.hpp"
#include "onnx/functions.hpp"
#include "onnx/model_proto.hpp"

namespace ferrule::detail {

/// The value of a `Constant` node, in whichever of its attributes it is given. `name` is for messages.
Weight constant_value(const NodeProto& node, const Site& site, std::string_view name);

}  // namespace ferrule::detail
