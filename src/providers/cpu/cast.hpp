// Conversion between element types, for Cast and for kernels that compute in another type than they store.
#pragma once

#include <cstdint>

#include "base/thread_pool.hpp"
#include "ferrule/data_type.hpp"

namespace ferrule::detail::cpu {

/// `y` may be `x` if the two types are equally wide.
using Converter = void (*)(const void* x, void* y, std::int64_t count);

/// Whether it is bool, an integer of 8 bits or more, or a floating-point type of 16 bits or more.
bool is_convertible(DataType type);

/// Between convertible types. A floating-point result is rounded once, to nearest even. An integer result
/// wraps if it comes from an integer; from a floating-point value it is truncated and saturates, NaN giving
/// 0.
Converter converter(DataType from, DataType to);

void convert(const Threads& threads, DataType from, const void* x, DataType to, void* y, std::int64_t count);

}  // namespace ferrule::detail::cpu
