#include "ir/attributes.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.hpp"
#include "base/tensor_access.hpp"

namespace ferrule::detail {
namespace {

// In the order of the variant.
constexpr auto kKindNames =
    std::to_array<std::string_view>({"an integer", "a float", "a string", "a tensor", "a list of integers",
                                     "a list of floats", "a list of strings"});

bool same_bits(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
}

struct SameAttribute {
  bool operator()(float a, float b) const { return same_bits(a, b); }
  bool operator()(const Floats& a, const Floats& b) const { return std::ranges::equal(a, b, same_bits); }
  bool operator()(const Tensor& a, const Tensor& b) const { return identical(a, b); }
  template <typename A, typename B>
  bool operator()(const A& a, const B& b) const {
    if constexpr (std::is_same_v<A, B>) return a == b;
    return false;
  }
};

}  // namespace

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) set(name, value);
}

void Attributes::set(std::string_view name, Attribute value) {
  const auto place = std::ranges::lower_bound(entries_, name, std::less<>(), &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

std::int64_t Attributes::get_int(std::string_view name, std::int64_t fallback) const {
  const auto* value = find<std::int64_t>(name);
  return value != nullptr ? *value : fallback;
}

bool Attributes::get_flag(std::string_view name, bool fallback) const {
  return get_int(name, fallback ? 1 : 0) != 0;
}

float Attributes::get_float(std::string_view name, float fallback) const {
  const auto* value = find<float>(name);
  return value != nullptr ? *value : fallback;
}

std::string_view Attributes::get_string(std::string_view name, std::string_view fallback) const {
  const auto* value = find<std::string>(name);
  return value != nullptr ? *value : fallback;
}

Ints Attributes::get_ints(std::string_view name, Ints fallback) const {
  if (const auto* value = find<Ints>(name)) return *value;
  return fallback;
}

bool operator==(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a.entries_, b.entries_, [](const auto& left, const auto& right) {
    return left.first == right.first && std::visit(SameAttribute{}, left.second, right.second);
  });
}

const Attribute* Attributes::find_any(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

void Attributes::throw_wrong_type(std::string_view name, const Attribute& found, const Attribute& wanted) {
  fail(ErrorCode::InvalidModel, "the attribute {} is {}, but must be {}", quote(name),
       kKindNames[found.index()], kKindNames[wanted.index()]);
}

void Attributes::throw_missing(std::string_view name) {
  fail(ErrorCode::InvalidModel, "the attribute {} is required", quote(name));
}

}  // namespace ferrule::detail
