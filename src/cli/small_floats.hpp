// The floating-point types narrower than float32, which C++ lacks.
#pragma once

#include <cstdint>
#include <optional>

#include "ferrule/data_type.hpp"

namespace ferrule::cli {

double decode_small_float(DataType type, std::uint32_t code);

/// The code of the nearest value, ties to even. Nothing if `value` rounds past the largest finite one, or is
/// a NaN, an infinity or a sign that the type lacks.
std::optional<std::uint32_t> encode_small_float(DataType type, double value);

}  // namespace ferrule::cli
