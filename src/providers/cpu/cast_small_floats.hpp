// The floating-point types of 8 bits and fewer. Here each element has a byte of its own: its code.
#pragma once

#include <cstdint>

#include "ferrule/data_type.hpp"
#include "ops/cast.hpp"

namespace ferrule::detail::cpu {

inline bool is_small_float(DataType type) { return is_floating_point(type) && bit_width(type) <= 8; }

/// Exact, since float32 holds every value of theirs.
void decode_small_floats(DataType type, const std::uint8_t* codes, float* values, std::int64_t count);

/// Rounds to nearest even. The 4- and 6-bit types have only numbers, so they always saturate and NaN gives
/// zero. float8_e8m0fnu has no sign, and takes the magnitude.
void encode_small_floats(DataType type, const Float8Rounding& rounding, const float* values,
                         std::uint8_t* codes, std::int64_t count);

}  // namespace ferrule::detail::cpu
