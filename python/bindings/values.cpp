#include "values.hpp"

#include <fmt/core.h>

#include "device_arrays.hpp"
#include "ferrule/error.hpp"
#include "ferrule/text.hpp"

namespace ferrule::python {
namespace {

// Runs `convert`, and completes its complaint with the name of the value.
template <typename Convert>
auto naming(std::string_view role, const std::string& name, Convert convert) {
  try {
    return convert();
  } catch (const Unconvertible& problem) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("{} '{}' {}", role, printable(name), problem.what()));
  }
}

template <typename Convert>
BorrowedValues convert_each(nb::handle mapping, std::string_view role, Convert convert) {
  if (!is_mapping(mapping)) {
    const auto message =
        fmt::format("expected a dict of {} names to arrays, not {}", role, class_name(mapping));
    throw nb::type_error(message.c_str());
  }
  const auto entries =
      PyDict_CheckExact(mapping.ptr()) ? nb::borrow<nb::dict>(mapping) : copy_to_dict(mapping);
  BorrowedValues result;
  result.values.reserve(entries.size());
  result.objects.reserve(entries.size());
  for (const auto [key, item] : entries) {
    std::string name;
    if (!nb::try_cast(key, name)) {
      throw nb::type_error(fmt::format("{} names are strings, not {}", role, nb::repr(key).c_str()).c_str());
    }
    const nb::object held = nb::borrow(item);  // Converting it may run Python code that changes the dict.
    Value value = naming(role, name, [&] { return convert(name, held, result.objects); });
    result.values.add(std::move(name), std::move(value));
  }
  return result;
}

const ValueType* declared_type(const std::string& name, const ModelInfo& info) {
  for (const auto* inputs : {&info.inputs, &info.overridable_inputs}) {
    for (const ValueInfo& input : *inputs) {
      if (input.name == name) return &input;
    }
  }
  return nullptr;
}

Value to_value(nb::handle object, const ValueType& type, KeepAlive& keep_alive);

std::vector<Value> to_items(nb::handle objects, const ValueType& container, KeepAlive& keep_alive) {
  std::vector<Value> items;
  for (const nb::handle object : objects) items.push_back(to_value(object, container.item.at(0), keep_alive));
  return items;
}

Value to_value(nb::handle object, const ValueType& type, KeepAlive& keep_alive) {
  if (object.is_none()) return Value::none();
  if (type.kind == ValueKind::Optional) return Value::optional(to_value(object, type.item.at(0), keep_alive));
  if (type.kind == ValueKind::Sequence && (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()))) {
    return Value::sequence(to_items(object, type, keep_alive));
  }
  if (type.kind == ValueKind::Map && is_mapping(object)) {
    const nb::dict entries = copy_to_dict(object);
    Tensor keys = to_tensor(entries.keys(), type.dtype, keep_alive);
    return Value::map(std::move(keys), to_items(entries.values(), type, keep_alive));
  }
  if (auto tensor = to_device_tensor(object, keep_alive)) return std::move(*tensor);
  return to_tensor(object, type.dtype, keep_alive);
}

bool is_on_host(const Tensor& tensor) { return tensor.device().type.is_host_accessible(); }

nb::object to_object(const Value& value);

nb::object keys_of(const Value& map) { return to_array(map.keys()).attr("tolist")(); }

/// A scalar becomes one of Python's own.
nb::object map_item_to_object(const Value& item) {
  if (!item.is_tensor() || item.tensor().shape().rank() > 0) return to_object(item);
  if (item.tensor().dtype() == DataType::Float32) return nb::float_(double{*item.tensor().data<float>()});
  return to_object(item).attr("item")();
}

nb::object map_to_object(const Value& map, const nb::object& keys) {
  nb::dict result;
  for (std::size_t index = 0; const Value& item : map.items()) {
    const nb::object key = keys[index++];
    result[key] = map_item_to_object(item);
  }
  return result;
}

nb::object to_object(const Value& value) {
  if (value.is_tensor())
    return is_on_host(value.tensor()) ? to_array(value.tensor()) : to_device_array(value.tensor());
  if (value.kind() == ValueKind::Map) return map_to_object(value, keys_of(value));
  if (value.kind() == ValueKind::Optional) {
    if (value.items().empty()) return nb::none();
    return to_object(value.items().front());
  }
  nb::list items;
  // The maps of a classifier, one for each row, share their keys.
  const Tensor* shared = nullptr;
  nb::object keys;
  for (const Value& item : value.items()) {
    if (item.kind() != ValueKind::Map) {
      items.append(to_object(item));
      continue;
    }
    if (shared == nullptr || shared->bytes() != item.keys().bytes() ||
        shared->shape() != item.keys().shape()) {
      shared = &item.keys();
      keys = keys_of(item);
    }
    items.append(map_to_object(item, keys));
  }
  return items;
}

}  // namespace

BorrowedValues to_inputs(nb::handle mapping, const ModelInfo& info) {
  return convert_each(mapping, "input",
                      [&](const std::string& name, nb::handle object, KeepAlive& keep_alive) {
                        const ValueType* type = declared_type(name, info);
                        // The session refuses an unknown name, and that is the error to report, whatever the
                        // value is.
                        return type != nullptr ? to_value(object, *type, keep_alive) : Value::none();
                      });
}

BorrowedValues to_output_buffers(nb::handle mapping) {
  return convert_each(mapping, "output", [](const std::string&, nb::handle object, KeepAlive& arrays) {
    if (auto tensor = to_device_tensor(object, arrays)) return Value(std::move(*tensor));
    return Value(output_tensor(arrays.emplace_back(to_output_array(object))));
  });
}

nb::dict to_dict(const NamedValues& values) {
  nb::dict result;
  for (const auto& [name, value] : values) result[nb::cast(name)] = to_object(value);
  return result;
}

void copy_in(const KeepAlive& arrays, NamedValues& values) {
  for (auto array = arrays.begin(); NamedValue& entry : values) {
    Tensor& tensor = entry.value.tensor();
    if (!is_viewable(tensor.dtype())) naming("input", entry.name, [&] { copy_elements(*array, tensor); });
    ++array;
  }
}

void copy_out(const NamedValues& values, const KeepAlive& arrays) {
  for (auto array = arrays.begin(); const NamedValue& entry : values) {
    const Tensor& tensor = entry.value.tensor();
    if (!is_viewable(tensor.dtype()) && is_on_host(tensor))
      naming("output", entry.name, [&] { copy_elements(tensor, *array); });
    ++array;
  }
}

}  // namespace ferrule::python
