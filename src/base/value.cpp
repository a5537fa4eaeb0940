#include "ferrule/value.hpp"

#include "base/fail.hpp"

namespace ferrule {

using detail::fail;
using detail::quote;

std::string_view to_string(ValueKind kind) {
  switch (kind) {
    case ValueKind::Sequence: return "sequence";
    case ValueKind::Map: return "map";
    case ValueKind::Optional: return "optional";
    case ValueKind::Tensor: break;
  }
  return "tensor";
}

Value::Value(ValueKind kind, Tensor keys, std::vector<Value> items)
    : tensor_(std::move(keys)),
      kind_(kind),
      items_(std::make_shared<const std::vector<Value>>(std::move(items))) {}

Value Value::sequence(std::vector<Value> items) { return {ValueKind::Sequence, {}, std::move(items)}; }

Value Value::map(Tensor keys, std::vector<Value> items) {
  const bool is_key_type = keys.dtype() == DataType::String || is_integer(keys.dtype());
  if (!is_key_type || keys.shape() != Shape{std::ssize(items)}) {
    fail(ErrorCode::InvalidArgument,
         "a map of {0} items needs integer or string keys of shape [{0}], not {1}", items.size(), keys);
  }
  return {ValueKind::Map, std::move(keys), std::move(items)};
}

Value Value::optional(Value item) { return {ValueKind::Optional, {}, {std::move(item)}}; }

Value Value::none() { return {ValueKind::Optional, {}, {}}; }

std::span<const Value> Value::items() const {
  if (items_ == nullptr) throw_wrong_kind("a sequence, a map or an optional");
  return *items_;
}

const Tensor& Value::keys() const {
  if (kind_ != ValueKind::Map) throw_wrong_kind("a map");
  return tensor_;
}

Value Value::clone() const {
  if (is_tensor()) return tensor_.clone();
  std::vector<Value> copies;
  for (const Value& item : items()) copies.push_back(item.clone());
  return {kind_, tensor_.clone(), std::move(copies)};
}

void Value::throw_wrong_kind(std::string_view wanted) const {
  fail(ErrorCode::InvalidArgument, "{} is needed, but the value's kind is {}", wanted, to_string(kind_));
}

const Value* NamedValues::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &NamedValue::name);
  return entry == entries_.end() ? nullptr : &entry->value;
}

const Value& NamedValues::operator[](std::string_view name) const {
  if (const Value* value = find(name)) return *value;
  std::vector<std::string> names;
  for (const NamedValue& entry : entries_) names.push_back(quote(entry.name));
  fail(ErrorCode::InvalidArgument, "there is no value named {}. The names are: {}.", quote(name),
       fmt::join(names, ", "));
}

Value& NamedValues::operator[](std::string_view name) {
  return const_cast<Value&>(std::as_const(*this)[name]);
}

}  // namespace ferrule
