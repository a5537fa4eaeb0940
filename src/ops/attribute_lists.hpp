// Attributes of the operators that keep their whole model in them: long lists, and names of modes.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "ir/attributes.hpp"

namespace ferrule::detail {

/// A list in place. One that is absent is empty.
template <typename T>
std::span<const T> listed(const Attributes& attributes, std::string_view name) {
  const auto* list = attributes.find<std::vector<T>>(name);
  return list != nullptr ? std::span(*list) : std::span<const T>();
}

/// Views, as a vector, the one attribute among `names` that has elements, or else one that is present. Its
/// type is `Undefined` if none is. Two with elements are an error.
Tensor optional_list_among(const Attributes& attributes, std::initializer_list<std::string_view> names);
Tensor required_list_among(const Attributes& attributes, std::initializer_list<std::string_view> names);

/// The position of `value`, which the attribute `name` holds, among `choices`. Another value is an error.
std::size_t position_of_choice(std::string_view name, std::string_view value,
                               std::initializer_list<std::string_view> choices);

/// A string attribute as an enumeration whose values are in the order of `choices`. The first is the default.
template <typename Enum>
Enum named_choice(const Attributes& attributes, std::string_view name,
                  std::initializer_list<std::string_view> choices) {
  return static_cast<Enum>(position_of_choice(name, attributes.get_string(name, *choices.begin()), choices));
}

/// An `InvalidModel` error unless the list called `name` has the length `wanted`.
void require_length(std::string_view name, std::size_t length, std::size_t wanted);

}  // namespace ferrule::detail
