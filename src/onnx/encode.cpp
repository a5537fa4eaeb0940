// Field numbers are those of onnx.proto.
#include "onnx/encode.hpp"

#include <string>
#include <utility>

#include "onnx/model_proto.hpp"

namespace ferrule::detail {
namespace {

Message tensor_header(std::string_view name, const Weight& weight) {
  enum { kDims = 1, kDataType = 2, kName = 8 };
  Message tensor;
  for (const std::int64_t size : weight.shape) tensor.integer(kDims, size);
  tensor.integer(kDataType, static_cast<std::int64_t>(weight.dtype));
  if (!name.empty()) tensor.text(kName, name);
  return tensor;
}

Message encode_shape(const std::vector<Dimension>& dims) {
  enum { kDim = 1, kValue = 1, kParam = 2 };
  Message shape;
  for (const Dimension& dim : dims) {
    Message entry;
    if (dim.size) entry.integer(kValue, *dim.size);
    if (!dim.size && !dim.symbol.empty()) entry.text(kParam, dim.symbol);
    shape.message(kDim, std::move(entry));
  }
  return shape;
}

Message encode_type(const ValueType& type) {
  enum { kTensor = 1, kSequence = 4, kMap = 5, kOptional = 9 };
  enum { kElementType = 1, kShape = 2, kItemType = 1, kMapItemType = 2 };
  Message inner;
  if (type.kind == ValueKind::Tensor || type.kind == ValueKind::Map)
    inner.integer(kElementType, static_cast<std::int64_t>(type.dtype));
  if (type.kind == ValueKind::Tensor) {
    if (type.shape) inner.message(kShape, encode_shape(*type.shape));
    return Message().message(kTensor, std::move(inner));
  }
  if (type.kind == ValueKind::Map)
    return Message().message(kMap, inner.message(kMapItemType, encode_type(type.item[0])));
  return Message().message(type.kind == ValueKind::Sequence ? kSequence : kOptional,
                           inner.message(kItemType, encode_type(type.item[0])));
}

bool is_known(const ValueType& type) {
  if (type.kind == ValueKind::Tensor) return type.dtype != DataType::Undefined;
  return !type.item.empty() && is_known(type.item[0]);
}

/// Undoes what the reader makes of a type attribute: the kinds of its containers, then the element type.
ValueType decode_type(std::span<const std::int64_t> codes) {
  if (codes.size() <= 1)
    return {.dtype = codes.empty() ? DataType::Undefined : static_cast<DataType>(codes[0])};
  return {.kind = static_cast<ValueKind>(codes[0]), .item = {decode_type(codes.subspan(1))}};
}

/// An `AttributeProto` without its value.
Message attribute_header(std::string_view name, AttributeKind kind) {
  enum { kName = 1, kType = 20 };
  return Message().text(kName, name).integer(kType, static_cast<std::int64_t>(kind));
}

}  // namespace

Message encode_tensor(std::string_view name, const Weight& weight) {
  enum { kStringData = 6, kRawData = 9 };
  Message tensor = tensor_header(name, weight);
  if (weight.shape.element_count() == 0) return tensor;
  if (weight.dtype != DataType::String) return tensor.elements(kRawData, weight);
  for (const std::string& element : std::get<Tensor>(weight.source).values<std::string>())
    tensor.text(kStringData, element);
  return tensor;
}

Message encode_external_tensor(std::string_view name, const Weight& weight, std::string_view location,
                               std::uint64_t offset) {
  enum { kExternalData = 13, kDataLocation = 14 };
  return tensor_header(name, weight)
      .message(kExternalData, encode_string_pair("location", location))
      .message(kExternalData, encode_string_pair("offset", std::to_string(offset)))
      .message(kExternalData, encode_string_pair("length", std::to_string(byte_size(weight))))
      .integer(kDataLocation, 1);
}

Message encode_value_info(std::string_view name, const ValueType& type) {
  enum { kName = 1, kType = 2 };
  Message info;
  info.text(kName, name);
  if (is_known(type)) info.message(kType, encode_type(type));
  return info;
}

Message encode_attribute(const NodeSpec& node, std::string_view name, const Attribute& value) {
  enum { kFloat = 2, kInt, kString, kTensor, kFloats = 7, kInts, kStrings, kTypeProto = 14 };
  // The kinds are numbered as the alternatives' fields are, from 1.
  constexpr int kFields[] = {kInt, kFloat, kString, kTensor, kInts, kFloats, kStrings};
  const auto* ints = std::get_if<Ints>(&value);
  if (ints != nullptr && node.op_type == "Optional" && node.domain.empty())
    return attribute_header(name, AttributeKind::Type).message(kTypeProto, encode_type(decode_type(*ints)));

  Message attribute = attribute_header(name, static_cast<AttributeKind>(kFields[value.index()] - 1));
  if (const auto* integer = std::get_if<std::int64_t>(&value)) attribute.integer(kInt, *integer);
  if (const auto* real = std::get_if<float>(&value)) attribute.real(kFloat, *real);
  if (const auto* text = std::get_if<std::string>(&value)) attribute.text(kString, *text);
  if (const auto* tensor = std::get_if<Tensor>(&value))
    attribute.message(kTensor, encode_tensor({}, Weight::of(*tensor)));
  if (ints != nullptr) {
    for (const std::int64_t element : *ints) attribute.integer(kInts, element);
  }
  if (const auto* floats = std::get_if<Floats>(&value)) {
    for (const float element : *floats) attribute.real(kFloats, element);
  }
  if (const auto* strings = std::get_if<Strings>(&value)) {
    for (const std::string& element : *strings) attribute.text(kStrings, element);
  }
  return attribute;
}

Message encode_graph_attribute(std::string_view name, Message graph) {
  enum { kGraph = 6 };
  Message attribute = attribute_header(name, AttributeKind::Graph);
  attribute.message(kGraph, std::move(graph));
  return attribute;
}

Message encode_string_pair(std::string_view key, std::string_view value) {
  enum { kKey = 1, kValue = 2 };
  return Message().text(kKey, key).text(kValue, value);
}

}  // namespace ferrule::detail
