#include "providers/ort/values.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "onnx/writer.hpp"

namespace ferrule::detail::ort {
namespace {

/// The C API's numbers are ONNX's up to this one. After it, they differ between versions of ONNX Runtime.
constexpr DataType kLastSharedType = DataType::Float4E2M1;

bool has_form(DataType type) {
  return type <= kLastSharedType && type != DataType::Complex64 && type != DataType::Complex128;
}

ONNXTensorElementDataType element_type_for_ort(DataType type) {
  if (!has_form(type)) fail(ErrorCode::Unsupported, "ONNX Runtime's C API has no form for {}.", type);
  return static_cast<ONNXTensorElementDataType>(type);
}

DataType element_type_from_ort(int type) {
  if (type > static_cast<int>(kLastSharedType))
    fail(ErrorCode::Unsupported, "ONNX Runtime gives its element type {}, which the bridge lacks.", type);
  return static_cast<DataType>(type);
}

OrtAllocator* allocator() { return Ort::AllocatorWithDefaultOptions(); }

Ort::Value allocate(DataType type, const Shape& shape) {
  return Ort::Value::CreateTensor(allocator(), shape.begin(), shape.rank(), element_type_for_ort(type));
}

/// `FillStringTensor` would end a string at a null character.
void set_string(Ort::Value& tensor, std::size_t index, const std::string& text) {
  std::ranges::copy(text, tensor.GetResizedStringTensorElementBuffer(index, text.size()));
}

Ort::Value tensor_to_ort(const Tensor& tensor) {
  if (tensor.dtype() != DataType::String)
    return view_for_ort(tensor.bytes(), tensor.byte_size(), tensor.dtype(), tensor.shape());
  Ort::Value strings = allocate(DataType::String, tensor.shape());
  for (std::size_t i = 0; const std::string& text : tensor.values<std::string>())
    set_string(strings, i++, text);
  return strings;
}

Tensor tensor_from_ort(Ort::Value value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const DataType type = element_type_from_ort(info.GetElementType());
  const Shape shape(info.GetShape());
  if (type == DataType::String) {
    Tensor strings = Tensor::empty(type, shape);
    for (std::size_t i = 0; std::string& text : strings.values<std::string>())
      text = value.GetStringTensorElement(i++);
    return strings;
  }
  if (shape.element_count() == 0) return Tensor::empty(type, shape);
  void* elements = value.GetTensorMutableRawData();
  return Tensor::view(elements, type, shape, std::make_shared<Ort::Value>(std::move(value)));
}

/// ONNX Runtime's maps hold one number or string for each key, and cross as two tensors.
Ort::Value map_to_ort(const Value& map, const TypeInfo& type) {
  const std::span<const Value> items = map.items();

  const DataType element = type.item->dtype;
  Ort::Value values = allocate(element, {std::ssize(items)});
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Tensor& item = items[i].tensor();
    if (item.element_count() != 1 || item.dtype() != element)
      fail(ErrorCode::Unsupported,
           "ONNX Runtime takes only maps of single {} elements, and this one holds {}.", element, item);
    if (element == DataType::String) {
      set_string(values, i, *item.data<std::string>());
    } else {
      std::memcpy(values.GetTensorMutableData<std::byte>() + i * item.byte_size(), item.bytes(),
                  item.byte_size());
    }
  }
  return Ort::Value::CreateMap(tensor_to_ort(map.keys()), values);
}

Value map_from_ort(const Ort::Value& map) {
  Tensor values = tensor_from_ort(map.GetValue(1, allocator()));
  const auto owner = std::make_shared<Tensor>(values);
  const std::size_t width = bit_width(values.dtype()) / 8;
  std::vector<Value> items;
  for (std::size_t offset = 0; offset < values.byte_size(); offset += width)
    items.emplace_back(Tensor::view(values.bytes() + offset, values.dtype(), {}, owner));
  return Value::map(tensor_from_ort(map.GetValue(0, allocator())), std::move(items));
}

/// The C API makes no sequence without items, so a model does.
Ort::Value empty_sequence(const TypeInfo& type) {
  constexpr std::int64_t kOpset = 11;
  if (type.item->kind != ValueKind::Tensor)
    fail(ErrorCode::Unsupported, "ONNX Runtime cannot make an empty {}.", type);
  Graph graph;
  Edge* output = graph.add_edge();
  output->type = type;
  graph.add_node({.op_type = "SequenceEmpty",
                  .attributes = {{"dtype", static_cast<std::int64_t>(type.item->dtype)}},
                  .opset = kOpset},
                 {output});
  graph.add_output(output);
  const WrittenModel model = write_model(graph, WeightResolver());
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(library().environment, model.bytes.data(), model.bytes.size(), options);
  const char* name = model.outputs[0].c_str();
  return std::move(session.Run(Ort::RunOptions(nullptr), nullptr, nullptr, 0, &name, 1)[0]);
}

Ort::Value sequence_to_ort(const Value& sequence, const TypeInfo& type) {
  if (sequence.items().empty()) return empty_sequence(type);
  std::vector<Ort::Value> items;
  for (const Value& item : sequence.items()) items.push_back(to_ort(item, *type.item));
  return Ort::Value::CreateSequence(items);
}

}  // namespace

bool can_cross(const TypeInfo& type) {
  return has_form(type.dtype) && (type.item == nullptr || can_cross(*type.item));
}

TypeInfo type_from_ort(const Ort::TypeInfo& type) {
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR:
      return {.dtype = element_type_from_ort(type.GetTensorTypeAndShapeInfo().GetElementType())};
    case ONNX_TYPE_SEQUENCE:
      return TypeInfo::container(ValueKind::Sequence,
                                 type_from_ort(type.GetSequenceTypeInfo().GetSequenceElementType()));
    case ONNX_TYPE_MAP:
      return TypeInfo::container(ValueKind::Map, type_from_ort(type.GetMapTypeInfo().GetMapValueType()),
                                 element_type_from_ort(type.GetMapTypeInfo().GetMapKeyType()));
    case ONNX_TYPE_OPTIONAL:
      return TypeInfo::container(ValueKind::Optional,
                                 type_from_ort(type.GetOptionalTypeInfo().GetOptionalElementType()));
    default: fail(ErrorCode::Unsupported, "a value is sparse or opaque, and cannot leave ONNX Runtime.");
  }
}

Ort::Value view_for_ort(const std::byte* elements, std::size_t size, DataType type, const Shape& shape) {
  static const OrtMemoryInfo* const host = Ort::AllocatorWithDefaultOptions().GetInfo();
  // It writes neither inputs nor weights.
  return Ort::Value::CreateTensor(host, const_cast<std::byte*>(elements), size, shape.begin(), shape.rank(),
                                  element_type_for_ort(type));
}

Ort::Value to_ort(const Value& value, const TypeInfo& type) {
  const TypeInfo& present = type.kind == ValueKind::Optional ? *type.item : type;
  if (value.kind() == ValueKind::Optional)
    return value.items().empty() ? Ort::Value(nullptr) : to_ort(value.items()[0], present);
  if (value.kind() != present.kind)
    fail(ErrorCode::InvalidArgument, "a {} is given where ONNX Runtime takes {}.", to_string(value.kind()),
         type);
  if (value.kind() == ValueKind::Sequence) return sequence_to_ort(value, present);
  return value.is_tensor() ? tensor_to_ort(value.tensor()) : map_to_ort(value, present);
}

Value from_ort(Ort::Value value, const TypeInfo& type) {
  if (type.kind == ValueKind::Tensor) return tensor_from_ort(std::move(value));
  if (type.kind == ValueKind::Map) return map_from_ort(value);
  if (type.kind == ValueKind::Optional)
    return value.HasValue() ? Value::optional(from_ort(std::move(value), *type.item)) : Value::none();
  std::vector<Value> items(value.GetCount());
  for (int i = 0; Value& item : items) item = from_ort(value.GetValue(i++, allocator()), *type.item);
  return Value::sequence(std::move(items));
}

}  // namespace ferrule::detail::ort
