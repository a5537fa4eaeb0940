#pragma once

#include "ir/type_info.hpp"

namespace ferrule::detail {

/// The bytes of a tensor if each open size is 1.
inline double least_bytes(const TypeInfo& type) {
  double bytes = static_cast<double>(bit_width(type.dtype)) / 8;
  for (const Dim dim : type.dims.value_or(Dims()))
    bytes *= dim.is_constant() ? static_cast<double>(dim.value()) : 1;
  return bytes;
}

}  // namespace ferrule::detail
