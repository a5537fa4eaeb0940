// String attributes that name one of a few alternatives.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/fail.hpp"
#include "ir/attributes.hpp"

namespace ferrule::detail {

/// What the attribute `name` stands for, or the first choice if it is absent. Another word is an error.
template <typename T>
T attribute_choice(const Attributes& attributes, std::string_view name,
                   std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string_view given = attributes.get_string(name, choices.begin()->first);
  for (const auto& [word, value] : choices) {
    if (word == given) return value;
  }
  std::string words;
  for (const auto& choice : choices) words.append(words.empty() ? "" : ", ").append(choice.first);
  fail(ErrorCode::InvalidModel, "'{}' is {}, but must be one of: {}", name, quote(given), words);
}

}  // namespace ferrule::detail
