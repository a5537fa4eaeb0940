// The messages of onnx.proto that hold no graph.
#pragma once

#include <cstdint>
#include <string_view>

#include "ferrule/model_info.hpp"
#include "ir/graph.hpp"
#include "onnx/message.hpp"

namespace ferrule::detail {

/// A `TensorProto` with its elements, and one that says where in another file they are.
Message encode_tensor(std::string_view name, const Weight& weight);
Message encode_external_tensor(std::string_view name, const Weight& weight, std::string_view location,
                               std::uint64_t offset);

/// A `ValueInfoProto`. It has no type if the element type is unknown.
Message encode_value_info(std::string_view name, const ValueType& type);

/// An `AttributeProto` of `node`.
Message encode_attribute(const NodeSpec& node, std::string_view name, const Attribute& value);
Message encode_graph_attribute(std::string_view name, Message graph);

/// A `StringStringEntryProto`.
Message encode_string_pair(std::string_view key, std::string_view value);

}  // namespace ferrule::detail
