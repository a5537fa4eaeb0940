#include "json_values.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "elements.hpp"
#include "ferrule/text.hpp"
#include "json_numbers.hpp"
#include "refuse.hpp"

namespace ferrule::cli {
namespace {

constexpr std::size_t kLongestQuote = 40;

// `where` is a path such as "[0][2]", and is empty for the whole document.
[[noreturn]] void refuse_part(const std::string& where, const Json& found, std::string_view wanted) {
  std::string text = found.is_array()    ? fmt::format("an array of {}", found.size())
                     : found.is_object() ? "an object"
                                         : found.dump();
  if (text.size() > kLongestQuote) text = text.substr(0, kLongestQuote) + "...";
  refuse("{} is {}, but must be {}.", where.empty() ? "it" : printable(where), printable(text), wanted);
}

std::optional<double> to_real(const Json& json) {
  using Limits = std::numeric_limits<double>;
  if (json.is_number()) return json.get<double>();
  if (json == "NaN") return Limits::quiet_NaN();
  if (json == "Infinity") return Limits::infinity();
  if (json == "-Infinity") return -Limits::infinity();
  return std::nullopt;
}

std::optional<Element> to_element(const Json& json, DataType type) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<std::uint64_t>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_string() && type == DataType::String) return json.get<std::string>();
  if (json.size() == 2 && json.contains("real") && json.contains("imag")) {
    const auto real = to_real(json["real"]);
    const auto imag = to_real(json["imag"]);
    if (real && imag) return std::complex(*real, *imag);
  }
  return to_real(json);
}

Shape shape_of(const Json& json, const ValueType& type) {
  Shape shape;
  for (const Json* level = &json; level->is_array(); level = &level->front()) {
    shape.push_back(static_cast<std::int64_t>(level->size()));
    if (!level->empty()) continue;
    // An empty array hides the axes below it.
    while (type.shape && shape.rank() < type.shape->size()) {
      shape.push_back((*type.shape)[shape.rank()].size.value_or(0));
    }
    break;
  }
  return shape;
}

// Lists the elements before the tensor is allocated, since ragged arrays can imply any size at all.
void flatten(const Json& json, const Shape& shape, std::size_t axis, const std::string& where,
             std::vector<const Json*>& elements) {
  if (axis == shape.rank()) return elements.push_back(&json);
  if (!json.is_array() || std::cmp_not_equal(json.size(), shape[axis])) {
    refuse_part(where, json, fmt::format("an array of {}, like the first", shape[axis]));
  }
  for (std::size_t index = 0; index < json.size(); ++index) {
    const bool is_last_axis = axis + 1 == shape.rank();
    flatten(json[index], shape, axis + 1, is_last_axis ? "" : fmt::format("{}[{}]", where, index), elements);
  }
}

std::string position_of(std::int64_t index, const Shape& shape) {
  std::string text;
  for (std::size_t axis = shape.rank(); axis-- > 0; index /= shape[axis]) {
    text = fmt::format("[{}]{}", index % shape[axis], text);
  }
  return text;
}

Tensor to_tensor(const Json& json, const ValueType& type, const std::string& where) {
  if (type.dtype == DataType::Undefined) refuse("the model declares no type for it. Use a .npy or .pb file.");
  const Shape shape = shape_of(json, type);
  std::vector<const Json*> elements;
  flatten(json, shape, 0, where, elements);
  Tensor tensor = Tensor::zeros(type.dtype, shape);
  for (std::size_t index = 0; index < elements.size(); ++index) {
    const auto element = to_element(*elements[index], type.dtype);
    if (element && set_element(tensor, index, *element)) continue;
    refuse_part(where + position_of(static_cast<std::int64_t>(index), shape), *elements[index],
                fmt::format("a value of type {}{}", to_string(type.dtype),
                            shape.rank() == 0 ? ", or arrays of them" : ""));
  }
  return tensor;
}

Value to_value(const Json& json, const ValueType& type, const std::string& where);

Value to_map(const Json& json, const ValueType& type, const std::string& where) {
  if (!json.is_object()) refuse_part(where, json, "an object");
  Tensor keys = Tensor::zeros(type.dtype, {static_cast<std::int64_t>(json.size())});
  std::vector<Value> items;
  for (const auto& [name, item] : json.items()) {
    const Json key = type.dtype == DataType::String ? Json(name) : Json::parse(name, nullptr, false);
    const auto element = to_element(key, type.dtype);
    if (!element || !set_element(keys, items.size(), *element)) {
      refuse("the key \"{}\" must be a value of type {}.", printable(name), to_string(type.dtype));
    }
    items.push_back(to_value(item, type.item.at(0), fmt::format("{}[\"{}\"]", where, name)));
  }
  return Value::map(std::move(keys), std::move(items));
}

Value to_value(const Json& json, const ValueType& type, const std::string& where) {
  if (type.kind == ValueKind::Tensor) return to_tensor(json, type, where);
  if (type.kind == ValueKind::Map) return to_map(json, type, where);
  if (type.kind == ValueKind::Optional) {
    return json.is_null() ? Value::none() : Value::optional(to_value(json, type.item.at(0), where));
  }
  if (!json.is_array()) refuse_part(where, json, "an array");
  std::vector<Value> items;
  for (const Json& item : json) {
    items.push_back(to_value(item, type.item.at(0), fmt::format("{}[{}]", where, items.size())));
  }
  return Value::sequence(std::move(items));
}

Json real_to_json(double value, DataType type) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  if (type != DataType::Float64 && type != DataType::Complex128) {
    // The shortest digits that give this float back: 0.1, and not 0.10000000149011612.
    const std::string digits = fmt::format("{}", static_cast<float>(value));
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
  }
  return value;
}

Json tensor_to_json(const Tensor& tensor, std::size_t axis, std::size_t& next) {
  if (axis == tensor.shape().rank()) return element_to_json(tensor, next++);
  Json items = Json::array();
  for (std::int64_t index = 0; index < tensor.shape()[axis]; ++index) {
    items.push_back(tensor_to_json(tensor, axis + 1, next));
  }
  return items;
}

// `read` is the text up to and including the byte at which the parser stopped.
std::string_view syntax_advice(std::string_view read, std::string_view message) {
  const bool is_utf16 = read.starts_with('\xff') || read.starts_with('\xfe') || read.ends_with('\0');
  if (is_utf16 || message.find("ill-formed UTF-8") != std::string_view::npos)
    return "\nSave the file as UTF-8.";
  if (!read.empty() && static_cast<unsigned char>(read.back()) > 0x7F)
    return "\nIt has a character such as a curly quote, a long minus or a no-break space. Use plain ones.";
  if (message.find("unexpected number") != std::string_view::npos)
    return "\nWrite numbers with a decimal point and no thousands separator, in brackets, between commas.";
  if (!read.ends_with(']') && !read.ends_with('}')) return "";
  read.remove_suffix(1);
  return read.substr(0, read.find_last_not_of(" \t\r\n") + 1).ends_with(',')
             ? "\nRemove the comma after the last item."
             : "";
}

[[noreturn]] void refuse_syntax(std::string_view read, std::string_view message) {
  refuse("it is not valid JSON: {}{}", printable(message.substr(message.find("] ") + 2)),
         syntax_advice(read, message));
}

bool takes_object(const ValueType& type) {
  if (type.kind == ValueKind::Optional) return takes_object(type.item.at(0));
  return type.kind == ValueKind::Map || type.dtype == DataType::Complex64 ||
         type.dtype == DataType::Complex128;
}

}  // namespace

Value parse_json_value(std::string_view given, const ValueType& type) {
  const std::string standard = with_standard_numbers(given);
  const std::string_view text = standard;
  Json json;
  try {
    json = Json::parse(text);
  } catch (const Json::parse_error& error) {
    refuse_syntax(text.substr(0, error.byte), error.what());
  } catch (const Json::exception& error) {
    refuse_syntax("", error.what());
  }
  if (json.is_object() && !json.empty() && !takes_object(type)) {
    refuse(
        "it is an object, but the model takes {}.\nA file holds the value of one input: drop the wrapper "
        "{{\"{}\": ...}}.",
        to_string(type), printable(json.begin().key()));
  }
  return to_value(json, type, "");
}

Json element_to_json(const Tensor& tensor, std::size_t index) {
  const DataType type = tensor.dtype();
  const auto convert = [type]<typename T>(const T& element) -> Json {
    if constexpr (std::is_same_v<T, std::complex<double>>) {
      return {{"real", real_to_json(element.real(), type)}, {"imag", real_to_json(element.imag(), type)}};
    } else if constexpr (std::is_same_v<T, double>) {
      return real_to_json(element, type);
    } else {
      return element;
    }
  };
  return std::visit(convert, element_at(tensor, index));
}

Json value_to_json(const Value& value) {
  if (std::size_t next = 0; value.is_tensor()) return tensor_to_json(value.tensor(), 0, next);
  if (value.kind() == ValueKind::Optional)
    return value.items().empty() ? Json() : value_to_json(value.items()[0]);
  Json result = value.kind() == ValueKind::Map ? Json::object() : Json::array();
  for (std::size_t index = 0; index < value.items().size(); ++index) {
    const Json key = result.is_object() ? element_to_json(value.keys(), index) : Json();
    Json& item =
        result.is_array() ? result[index] : result[key.is_string() ? key.get<std::string>() : key.dump()];
    item = value_to_json(value.items()[index]);
  }
  return result;
}

}  // namespace ferrule::cli
