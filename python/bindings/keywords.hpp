// Tables that fill a struct from keyword arguments, or from a dict.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "objects.hpp"

namespace ferrule::python {

template <typename Target>
struct Keyword {
  std::string_view name;
  /// What the value must be, for the message if `assign` refuses it.
  std::string_view expected;
  bool (*assign)(nb::handle value, Target& target);
};

/// An unknown name, or a value that is refused, is a `TypeError` that speaks of `what`. None is skipped.
template <typename Target>
void assign_all(const nb::dict& values, std::span<const Keyword<Target>> keywords, std::string_view what,
                Target& target) {
  for (const auto [key, value] : values) {
    const auto name = nb::cast<std::string>(nb::str(key));
    const auto keyword = std::ranges::find(keywords, name, &Keyword<Target>::name);
    if (keyword == keywords.end()) {
      std::string message = fmt::format("unknown {} {}. Choose from:", what, nb::repr(key).c_str());
      for (const auto& known : keywords) message += fmt::format(" {},", known.name);
      message.back() = '.';
      throw nb::type_error(message.c_str());
    }
    if (!value.is_none() && !keyword->assign(value, target)) {
      const auto found = nb::repr(value);
      throw nb::type_error(
          fmt::format("{} '{}' must be {}, not {}", what, name, keyword->expected, found.c_str()).c_str());
    }
  }
}

template <auto Member, typename Target>
bool assign_member(nb::handle value, Target& target) {
  return nb::try_cast(value, target.*Member);
}

}  // namespace ferrule::python
