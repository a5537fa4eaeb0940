#include "ops/attribute_lists.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

Tensor view_list(std::string_view name, const Attribute& attribute) {
  const auto view = [](const auto& list) { return Tensor::view(list, {std::ssize(list)}); };
  if (const auto* list = std::get_if<Ints>(&attribute)) return view(*list);
  if (const auto* list = std::get_if<Floats>(&attribute)) return view(*list);
  if (const auto* list = std::get_if<Strings>(&attribute)) return view(*list);
  if (const auto* tensor = std::get_if<Tensor>(&attribute))
    return tensor->reshaped({tensor->element_count()});
  fail(ErrorCode::InvalidModel, "the attribute {} must be a list", quote(name));
}

}  // namespace

Tensor optional_list_among(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  Tensor found;
  for (const auto& [name, attribute] : attributes) {
    if (std::ranges::find(names, name) == names.end()) continue;
    Tensor list = view_list(name, attribute);
    if (found.element_count() == 0) {
      found = std::move(list);
    } else if (list.element_count() > 0) {
      fail(ErrorCode::InvalidModel, "only one of the attributes {} may be given", fmt::join(names, ", "));
    }
  }
  return found;
}

Tensor required_list_among(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  Tensor list = optional_list_among(attributes, names);
  if (list.dtype() == DataType::Undefined)
    fail(ErrorCode::InvalidModel, "the attribute {} is required", fmt::join(names, " or "));
  return list;
}

std::size_t position_of_choice(std::string_view name, std::string_view value,
                               std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    fail(ErrorCode::InvalidModel, "'{}' is {}, but must be one of {}", name, quote(value),
         fmt::join(choices, ", "));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

void require_length(std::string_view name, std::size_t length, std::size_t wanted) {
  if (length != wanted)
    fail(ErrorCode::InvalidModel, "'{}' has {} elements, but needs {}", name, length, wanted);
}

}  // namespace ferrule::detail
