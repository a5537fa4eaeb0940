// Tensors of strings, whose elements cross by copy.
#include <algorithm>

#include "objects.hpp"

namespace ferrule::ort_abi {
namespace {

auto strings_of(auto& value) { return value.value.tensor().template values<std::string>(); }

auto& string_at(auto& value, std::size_t index) {
  const auto strings = strings_of(value);
  if (index >= strings.size()) refuse("there is no string {} in a tensor of {}", index, strings.size());
  return strings[index];
}

std::size_t total_length(const OrtValue& value) {
  std::size_t length = 0;
  for (const std::string& text : strings_of(value)) length += text.size();
  return length;
}

void require_count(const OrtValue& value, std::size_t count) {
  if (count != strings_of(value).size())
    refuse("the tensor has {} strings, and the array {} entries", strings_of(value).size(), count);
}

char* with_room(void* buffer, std::size_t room, std::size_t needed) {
  if (room < needed) refuse("the text needs {} bytes, and the buffer has {}", needed, room);
  return array(static_cast<char*>(buffer), needed).data();
}

}  // namespace

void add_strings(OrtApi& api) {
  implement(api.FillStringTensor, [](OrtValue& value, const char* const* texts, std::size_t count) {
    require_count(value, count);
    std::ranges::transform(array(texts, count), strings_of(value).begin(),
                           checked<std::string_view, const char*>);
  });
  implement(api.FillStringTensorElement, [](OrtValue& value, std::string_view text, std::size_t index) {
    string_at(value, index) = text;
  });
  implement(api.GetResizedStringTensorElementBuffer,
            [](OrtValue& value, std::size_t index, std::size_t length, char*& out) {
              string_at(value, index).resize(length);
              out = string_at(value, index).data();
            });
  implement(api.GetStringTensorDataLength,
            [](const OrtValue& value, std::size_t& out) { out = total_length(value); });
  implement(api.GetStringTensorContent, [](const OrtValue& value, void* buffer, std::size_t room,
                                           std::size_t* offsets, std::size_t count) {
    require_count(value, count);
    char* const first = with_room(buffer, room, total_length(value));
    auto offset = array(offsets, count).begin();
    for (char* next = first; const std::string& text : strings_of(value)) {
      *offset++ = static_cast<std::size_t>(next - first);
      next = std::ranges::copy(text, next).out;
    }
  });
  implement(api.GetStringTensorElementLength, [](const OrtValue& value, std::size_t index, std::size_t& out) {
    out = string_at(value, index).size();
  });
  implement(api.GetStringTensorElement,
            [](const OrtValue& value, std::size_t room, std::size_t index, void* buffer) {
              const std::string& text = string_at(value, index);
              std::ranges::copy(text, with_room(buffer, room, text.size()));
            });
}

}  // namespace ferrule::ort_abi
