#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/tensor.hpp"

namespace ferrule::detail {

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

/// A tensor here owns its elements. Graph attributes are `Node::subgraphs`.
using Attribute = std::variant<std::int64_t, float, std::string, Tensor, Ints, Floats, Strings>;

/// A node's attributes, sorted by name. Reading one as another type than it has is an `InvalidModel` error.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);
  bool has(std::string_view name) const { return find_any(name) != nullptr; }

  /// Null if it is absent.
  template <typename T>
  const T* find(std::string_view name) const {
    const Attribute* attribute = find_any(name);
    if (attribute == nullptr) return nullptr;
    if (!std::holds_alternative<T>(*attribute)) throw_wrong_type(name, *attribute, T{});
    return &std::get<T>(*attribute);
  }

  /// An `InvalidModel` error if it is absent.
  template <typename T>
  const T& required(std::string_view name) const {
    const T* value = find<T>(name);
    if (value == nullptr) throw_missing(name);
    return *value;
  }

  std::int64_t get_int(std::string_view name, std::int64_t fallback) const;
  bool get_flag(std::string_view name, bool fallback = false) const;
  float get_float(std::string_view name, float fallback) const;
  std::string_view get_string(std::string_view name, std::string_view fallback) const;
  Ints get_ints(std::string_view name, Ints fallback = {}) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  /// Floats and tensors are compared by their bits.
  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  const Attribute* find_any(std::string_view name) const;
  [[noreturn]] static void throw_wrong_type(std::string_view name, const Attribute& found,
                                            const Attribute& wanted);
  [[noreturn]] static void throw_missing(std::string_view name);

  std::vector<Entry> entries_;
};

}  // namespace ferrule::detail
