#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/tensor.hpp"

namespace ferrule {

enum class ValueKind : std::uint8_t { Tensor, Sequence, Map, Optional };

/// "tensor", "sequence", "map" or "optional".
std::string_view to_string(ValueKind kind);

/// What a model takes or gives: a tensor, a sequence, a map or an optional. Like a tensor it is a handle.
/// Asking a value for a part that its kind lacks is an error.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : tensor_(std::move(tensor)) {}

  static Value sequence(std::vector<Value> items);
  /// `keys` is a one-dimensional tensor of integers or strings, with one item for each.
  static Value map(Tensor keys, std::vector<Value> items);
  static Value optional(Value item);
  /// An optional that holds nothing.
  static Value none();

  ValueKind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == ValueKind::Tensor; }

  const Tensor& tensor() const {
    if (!is_tensor()) throw_wrong_kind("a tensor");
    return tensor_;
  }
  Tensor& tensor() {
    if (!is_tensor()) throw_wrong_kind("a tensor");
    return tensor_;
  }
  /// The items of a sequence, the values of a map, or the zero or one items of an optional.
  std::span<const Value> items() const;
  /// The keys of a map.
  const Tensor& keys() const;

  /// A copy that owns all its elements.
  Value clone() const;

 private:
  Value(ValueKind kind, Tensor keys, std::vector<Value> items);
  [[noreturn]] void throw_wrong_kind(std::string_view wanted) const;

  Tensor tensor_;  // The keys, in a map.
  ValueKind kind_ = ValueKind::Tensor;
  std::shared_ptr<const std::vector<Value>> items_;
};

struct NamedValue {
  std::string name;
  Value value;
};

/// Values by name, in the order in which they were added.
class NamedValues {
 public:
  NamedValues() = default;
  NamedValues(std::initializer_list<NamedValue> entries) : entries_(entries) {}

  void add(std::string name, Value value) { entries_.push_back({std::move(name), std::move(value)}); }
  void reserve(std::size_t count) { entries_.reserve(count); }

  /// Null if there is no such name.
  const Value* find(std::string_view name) const;
  /// An error, which lists the names, if there is no such name.
  const Value& operator[](std::string_view name) const;
  Value& operator[](std::string_view name);
  const Value& operator[](std::size_t index) const { return entries_[index].value; }
  Value& operator[](std::size_t index) { return entries_[index].value; }

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }

 private:
  std::vector<NamedValue> entries_;
};

}  // namespace ferrule
