#pragma once

#include <string_view>

#include "onnx/wire.hpp"

namespace ferrule::detail {

/// An entry of a model's metadata, or of a tensor's external data.
struct StringPair {
  std::string_view key;
  std::string_view value;
};

inline StringPair read_string_pair(Bytes message) {
  enum { kKey = 1, kValue = 2 };
  StringPair pair;
  for (FieldReader field(message, "StringStringEntryProto"); field.next();) {
    if (field.number() == kKey) pair.key = field.text();
    if (field.number() == kValue) pair.value = field.text();
  }
  return pair;
}

}  // namespace ferrule::detail
