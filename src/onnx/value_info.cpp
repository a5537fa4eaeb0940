#include "onnx/value_info.hpp"

#include "base/fail.hpp"
#include "onnx/model_proto.hpp"
#include "onnx/tensor_proto.hpp"

namespace ferrule::detail {
namespace {

Dimension read_dimension(Bytes message) {
  enum { kValue = 1, kParam = 2 };
  Dimension dimension;
  for (FieldReader field(message, "TensorShapeProto.Dimension"); field.next();) {
    // Several exporters write -1 for a size that they do not know.
    if (field.number() == kValue && field.integer() >= 0) dimension = {.size = field.integer()};
    if (field.number() == kParam) dimension = {.symbol = std::string(field.text())};
  }
  return dimension;
}

std::vector<Dimension> read_shape(Bytes message) {
  enum { kDim = 1 };
  std::vector<Dimension> shape;
  for (FieldReader field(message, "TensorShapeProto"); field.next();) {
    if (field.number() == kDim) shape.push_back(read_dimension(field.bytes()));
  }
  return shape;
}

ValueType read_tensor_type(Bytes message, std::string_view name) {
  enum { kElementType = 1, kShape = 2 };
  ValueType type;
  for (FieldReader field(message, "TypeProto.Tensor"); field.next();) {
    if (field.number() == kElementType) type.dtype = checked_data_type(field.integer(), name);
    if (field.number() == kShape) type.shape = read_shape(field.bytes());
  }
  return type;
}

ValueType read_type(Bytes message, std::string_view name, std::size_t depth);

ValueType read_container_type(Bytes message, ValueKind kind, std::string_view name, std::size_t depth) {
  enum { kItemType = 1, kMapKeyType = 1, kMapItemType = 2 };
  const bool is_map = kind == ValueKind::Map;
  ValueType type{.kind = kind};
  Bytes item;
  for (FieldReader field(message, "TypeProto"); field.next();) {
    if (is_map && field.number() == kMapKeyType) type.dtype = checked_data_type(field.integer(), name);
    if (field.number() == (is_map ? kMapItemType : kItemType)) item = field.bytes();
  }
  type.item.push_back(read_type(item, name, depth + 1));
  return type;
}

ValueType read_type(Bytes message, std::string_view name, std::size_t depth) {
  enum { kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparseTensor = 8, kOptional = 9 };
  check_nesting(depth);
  ValueType type;
  for (FieldReader field(message, "TypeProto"); field.next();) {
    switch (field.number()) {
      case kTensor:
      case kSparseTensor: type = read_tensor_type(field.bytes(), name); break;
      case kSequence: type = read_container_type(field.bytes(), ValueKind::Sequence, name, depth); break;
      case kMap: type = read_container_type(field.bytes(), ValueKind::Map, name, depth); break;
      case kOptional: type = read_container_type(field.bytes(), ValueKind::Optional, name, depth); break;
      case kOpaque:
        fail(ErrorCode::Unsupported, "{} has an opaque type, which Ferrule cannot hold. Pass it as a tensor.",
             quote(name));
    }
  }
  return type;
}

}  // namespace

ValueType read_attribute_type(Bytes message, std::string_view name) { return read_type(message, name, 0); }

ValueInfo read_value_info(Bytes message) {
  enum { kName = 1, kType = 2 };
  std::string_view name;
  Bytes type;
  for (FieldReader field(message, "ValueInfoProto"); field.next();) {
    if (field.number() == kName) name = field.text();
    if (field.number() == kType) type = field.bytes();
  }
  return {read_type(type, name, 0), std::string(name)};
}

}  // namespace ferrule::detail
