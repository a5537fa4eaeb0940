// Types and shapes, of a model's inputs and outputs and of values.
#include <algorithm>

#include "objects.hpp"

struct OrtTensorTypeAndShapeInfo : ferrule::ValueType {};
struct OrtSequenceTypeInfo : ferrule::ValueType {};
struct OrtMapTypeInfo : ferrule::ValueType {};
struct OrtOptionalTypeInfo : ferrule::ValueType {};

/// Holds the one that its kind calls for, and lends it out.
struct OrtTypeInfo {
  std::variant<std::monostate, OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo, OrtMapTypeInfo,
               OrtOptionalTypeInfo>
      type;
};

namespace ferrule::ort_abi {
namespace {

using TensorInfo = OrtTensorTypeAndShapeInfo;

// By the alternatives above.
constexpr ONNXType kKinds[] = {ONNX_TYPE_UNKNOWN, ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE, ONNX_TYPE_MAP,
                               ONNX_TYPE_OPTIONAL};

std::span<const Dimension> dims_of(const ValueType& type) {
  return type.shape ? std::span(*type.shape) : std::span<const Dimension>();
}

/// The items of a container have no one shape.
ValueType type_of(const Value& value, bool with_shape = true) {
  ValueType type{.kind = value.kind()};
  if (value.is_tensor()) {
    type.dtype = value.tensor().dtype();
    if (!with_shape) return type;
    type.shape.emplace();
    for (const std::int64_t size : value.tensor().shape()) type.shape->push_back({.size = size});
    return type;
  }
  if (value.kind() == ValueKind::Map) type.dtype = value.keys().dtype();
  type.item.push_back(value.items().empty() ? ValueType() : type_of(value.items()[0], false));
  return type;
}

ONNXType kind_of(const Value& value) {
  if (value.kind() == ValueKind::Optional) return ONNX_TYPE_UNKNOWN;
  return kKinds[static_cast<std::size_t>(value.kind()) + 1];
}

/// Gives null for a type of another kind.
template <typename Info>
void add_cast(auto& slot) {
  implement(slot, [](const OrtTypeInfo& info, const Info*& out) { out = std::get_if<Info>(&info.type); });
}

template <typename Info>
void add_item_type(auto& slot) {
  implement(slot, [](const Info& info, OrtTypeInfo*& out) { out = new_type_info(info.item.at(0)); });
}

void add_tensor_info(OrtApi& api) {
  implement(api.CreateTensorTypeAndShapeInfo, [](TensorInfo*& out) { out = new TensorInfo; });
  implement(api.SetTensorElementType,
            [](TensorInfo& info, ONNXTensorElementDataType type) { info.dtype = to_data_type(type); });
  implement(api.SetDimensions, [](TensorInfo& info, const std::int64_t* sizes, std::size_t rank) {
    info.shape.emplace();
    for (const std::int64_t size : array(sizes, rank))
      info.shape->push_back({.size = size < 0 ? std::nullopt : std::optional(size)});
  });
  implement(api.SetSymbolicDimensions, [](TensorInfo& info, const char** names, std::size_t count) {
    if (!info.shape) info.shape.emplace();
    info.shape->resize(std::max(count, info.shape->size()));
    for (auto dim = info.shape->begin(); const char* name : array(names, count))
      (dim++)->symbol = checked<std::string_view>(name);
  });
  implement(api.GetTensorElementType, [](const TensorInfo& info, ONNXTensorElementDataType& out) {
    out = to_element_type(info.dtype);
  });
  implement(api.GetDimensionsCount,
            [](const TensorInfo& info, std::size_t& out) { out = dims_of(info).size(); });
  implement(api.GetDimensions, [](const TensorInfo& info, std::int64_t* sizes, std::size_t room) {
    for (auto dim = dims_of(info).begin();
         std::int64_t& size : array(sizes, std::min(room, dims_of(info).size())))
      size = (dim++)->size.value_or(-1);
  });
  implement(api.GetSymbolicDimensions, [](const TensorInfo& info, const char** names, std::size_t room) {
    for (auto dim = dims_of(info).begin();
         const char*& name : array(names, std::min(room, dims_of(info).size())))
      name = (dim++)->symbol.c_str();
  });
  // An open size makes it -1.
  implement(api.GetTensorShapeElementCount, [](const TensorInfo& info, std::size_t& out) {
    const bool is_open = std::ranges::any_of(dims_of(info), [](const Dimension& dim) { return !dim.size; });
    Shape shape;
    for (const Dimension& dim : dims_of(info)) shape.push_back(dim.size.value_or(0));
    out = static_cast<std::size_t>(is_open ? -1 : shape.element_count());
  });
  api.TensorTypeAndShape_HasShape = [](const TensorInfo* info) noexcept { return info->shape.has_value(); };
}

}  // namespace

// The C API's numbers are the standard's up to Float4E2M1. It has no Float8E8M0, so its 2-bit types follow.

DataType to_data_type(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) return DataType::UInt2;
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2) return DataType::Int2;
  if (type < 1 || type > ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1)
    refuse("there is no element type with the number {}", static_cast<int>(type));
  return static_cast<DataType>(type);
}

ONNXTensorElementDataType to_element_type(DataType type) {
  if (type == DataType::UInt2) return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
  if (type == DataType::Int2) return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
  if (type > DataType::Float4E2M1)
    throw Error(ErrorCode::Unsupported, fmt::format("the C API has no number for {}", to_string(type)));
  return static_cast<ONNXTensorElementDataType>(type);
}

OrtTypeInfo* new_type_info(const ValueType& type) {
  if (type.kind == ValueKind::Sequence) return new OrtTypeInfo{OrtSequenceTypeInfo{type}};
  if (type.kind == ValueKind::Map) return new OrtTypeInfo{OrtMapTypeInfo{type}};
  if (type.kind == ValueKind::Optional) return new OrtTypeInfo{OrtOptionalTypeInfo{type}};
  return new OrtTypeInfo{TensorInfo{type}};
}

void add_types(OrtApi& api) {
  add_tensor_info(api);
  add_cast<TensorInfo>(api.CastTypeInfoToTensorInfo);
  add_cast<OrtSequenceTypeInfo>(api.CastTypeInfoToSequenceTypeInfo);
  add_cast<OrtMapTypeInfo>(api.CastTypeInfoToMapTypeInfo);
  add_cast<OrtOptionalTypeInfo>(api.CastTypeInfoToOptionalTypeInfo);
  add_item_type<OrtSequenceTypeInfo>(api.GetSequenceElementType);
  add_item_type<OrtMapTypeInfo>(api.GetMapValueType);
  add_item_type<OrtOptionalTypeInfo>(api.GetOptionalContainedTypeInfo);
  implement(api.GetMapKeyType, [](const OrtMapTypeInfo& info, ONNXTensorElementDataType& out) {
    out = to_element_type(info.dtype);
  });
  implement(api.GetOnnxTypeFromTypeInfo,
            [](const OrtTypeInfo& info, ONNXType& out) { out = kKinds[info.type.index()]; });

  implement(api.GetValueType, [](const OrtValue& value, ONNXType& out) { out = kind_of(value.value); });
  implement(api.GetTypeInfo, [](const OrtValue& value, OrtTypeInfo*& out) {
    out = kind_of(value.value) == ONNX_TYPE_UNKNOWN ? new OrtTypeInfo : new_type_info(type_of(value.value));
  });
  implement(api.GetTensorTypeAndShape, [](const OrtValue& value, TensorInfo*& out) {
    out = new TensorInfo{type_of(value.value.tensor())};
  });
  release_by_delete(api.ReleaseTypeInfo, api.ReleaseTensorTypeAndShapeInfo);
}

}  // namespace ferrule::ort_abi
