// Sequences and maps. The C API shows a map as two tensors, its keys in order and their values.
#include <algorithm>
#include <numeric>

#include "ferrule/memory.hpp"
#include "objects.hpp"

namespace ferrule::ort_abi {
namespace {

/// A scalar that views one element.
Tensor element(Tensor tensor, std::size_t index) {
  if (bit_width(tensor.dtype()) < 8) refuse("a map cannot hold {}", to_string(tensor.dtype()));
  return Tensor::view(tensor.bytes() + index * (bit_width(tensor.dtype()) / 8), tensor.dtype(), {}, {},
                      tensor.device());
}

std::vector<std::size_t> key_order(const Tensor& keys) {
  std::vector<std::size_t> order(static_cast<std::size_t>(keys.element_count()));
  std::iota(order.begin(), order.end(), 0);
  const auto sort_by = [&](const auto* first) {
    std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return first[a] < first[b]; });
  };
  if (keys.dtype() == DataType::String) {
    sort_by(keys.data<std::string>());
  } else {
    sort_by(keys.data<std::int64_t>());
  }
  return order;
}

Tensor column(const Value& map, bool of_keys) {
  const std::span<const Value> items = map.items();
  const DataType item_type = items.empty() ? DataType::Float32 : items[0].tensor().dtype();
  Tensor result = Tensor::empty(of_keys ? map.keys().dtype() : item_type, {map.keys().element_count()});
  for (std::size_t place = 0; const std::size_t index : key_order(map.keys())) {
    Tensor destination = element(result, place++);
    copy_into(of_keys ? element(map.keys(), index) : items[index].tensor().reshaped({}), destination);
  }
  return result;
}

Value make_map(std::span<const Value> parts) {
  if (parts.size() != 2)
    refuse("a map is made of two tensors, its keys and its values, and not of {}", parts.size());
  const Tensor& keys = parts[0].tensor();
  const Tensor& values = parts[1].tensor();
  if (keys.element_count() != values.element_count())
    refuse("a map's keys are {}, and its values {}", to_string(keys), to_string(values));
  std::vector<Value> items;
  for (std::int64_t i = 0; i < values.element_count(); ++i) items.emplace_back(element(values, i).clone());
  return Value::map(keys.reshaped({keys.element_count()}).clone(), std::move(items));
}

std::size_t count_of(const Value& value) { return value.kind() == ValueKind::Map ? 2 : value.items().size(); }

}  // namespace

void add_containers(OrtApi& api) {
  implement(api.GetValueCount, [](const OrtValue& value, std::size_t& out) { out = count_of(value.value); });
  implement(api.GetValue, [](const OrtValue& whole, int index, OrtAllocator*, OrtValue*& out) {
    const Value& value = whole.value;
    if (index < 0 || static_cast<std::size_t>(index) >= count_of(value))
      refuse("there is no part {} in a {} of {}", index, to_string(value.kind()), count_of(value));
    out = new OrtValue{value.kind() == ValueKind::Map ? column(value, index == 0)
                                                      : value.items()[index].clone()};
  });
  implement(api.CreateValue,
            [](const OrtValue* const* given, std::size_t count, ONNXType kind, OrtValue*& out) {
              if (kind != ONNX_TYPE_MAP && kind != ONNX_TYPE_SEQUENCE)
                refuse("CreateValue makes only sequences and maps");
              std::vector<Value> parts;
              for (const OrtValue* part : array(given, count))
                parts.push_back(checked<const OrtValue&>(part).value);
              out = new OrtValue{kind == ONNX_TYPE_MAP ? make_map(parts) : Value::sequence(std::move(parts))};
            });
}

}  // namespace ferrule::ort_abi
