#include "ops/float_constants.hpp"

#include <algorithm>
#include <functional>

#include "base/float16.hpp"

namespace ferrule::detail {

Floats to_floats(const Tensor& tensor) {
  if (tensor.dtype() != DataType::Float16)
    return {tensor.values<float>().begin(), tensor.values<float>().end()};
  Floats values(static_cast<std::size_t>(tensor.element_count()));
  const auto* halves = reinterpret_cast<const Float16*>(tensor.bytes());
  std::transform(halves, halves + values.size(), values.begin(), std::mem_fn(&Float16::to_float));
  return values;
}

Tensor float_tensor(const Floats& values, DataType type, const Shape& shape) {
  if (type != DataType::Float16) return Tensor::from(values, shape);
  Tensor tensor = Tensor::empty(type, shape);
  std::ranges::transform(values, reinterpret_cast<Float16*>(tensor.bytes()), Float16::from);
  return tensor;
}

}  // namespace ferrule::detail
