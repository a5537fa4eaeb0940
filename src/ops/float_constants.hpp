// Constants of float32 or float16, as passes and kernels read and make them.
#pragma once

#include "ir/attributes.hpp"

namespace ferrule::detail {

inline bool is_float32_or_16(DataType type) { return type == DataType::Float32 || type == DataType::Float16; }

Floats to_floats(const Tensor& tensor);
/// The values are rounded to `type`.
Tensor float_tensor(const Floats& values, DataType type, const Shape& shape);

}  // namespace ferrule::detail
