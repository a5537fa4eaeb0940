#include "ferrule/model_info.hpp"

#include "base/fail.hpp"

namespace ferrule {

std::string to_string(const ValueType& type) {
  if (type.kind != ValueKind::Tensor) {
    const std::string key = type.kind == ValueKind::Map ? fmt::format("{},", type.dtype) : "";
    return fmt::format("{}<{}{}>", to_string(type.kind), key,
                       type.item.empty() ? "?" : to_string(type.item[0]));
  }
  if (!type.shape) return fmt::format("{}[...]", type.dtype);
  std::vector<std::string> dims;
  for (const Dimension& dim : *type.shape) {
    dims.push_back(dim.size ? std::to_string(*dim.size) : dim.symbol.empty() ? "?" : printable(dim.symbol));
  }
  return fmt::format("{}[{}]", type.dtype, fmt::join(dims, ","));
}

}  // namespace ferrule
