#include "ops/arguments.hpp"

#include <algorithm>

#include "base/tensor_access.hpp"

namespace ferrule::detail {

std::optional<Dims> optional_list(const ShapeContext& context, std::string_view name, std::size_t index) {
  if (const Ints* attribute = context.attributes().find<Ints>(name)) return to_dims(*attribute);
  if (!context.has_input(index)) return std::nullopt;
  require_index_type(context, name, index);
  context.require(context.dims(index).size() <= 1, "'{}' must be a list, but has the shape {}", name,
                  context.dims(index));
  return context.contents(index);
}

Dims required_list(const ShapeContext& context, std::string_view name, std::size_t index) {
  std::optional<Dims> list = optional_list(context, name, index);
  context.require(list.has_value(), "'{}' is missing", name);
  return std::move(*list);
}

std::optional<Ints> optional_list(const Node& node, std::string_view name, const Tensor* input) {
  if (const Ints* attribute = node.attributes.find<Ints>(name)) return *attribute;
  if (input == nullptr) return std::nullopt;
  return to_int64s(*input);
}

std::vector<std::size_t> distinct_axes(std::span<const std::int64_t> axes, std::size_t rank) {
  std::vector<std::size_t> result;
  for (const std::int64_t given : axes) {
    const std::size_t axis = ShapeContext::axis(given, rank);
    if (std::ranges::count(result, axis) != 0) fail(ErrorCode::InvalidModel, "axis {} is given twice", axis);
    result.push_back(axis);
  }
  return result;
}

void require_type(const ShapeContext& context, std::string_view name, std::size_t index, DataType type) {
  if (!context.has_input(index) || type == DataType::Undefined) return;
  const DataType found = context.dtype(index);
  context.require(found == type || found == DataType::Undefined, "'{}' must be {}, not {}", name, type,
                  found);
}

void require_index_type(const ShapeContext& context, std::string_view name, std::size_t index) {
  const DataType type = context.dtype(index);
  context.require(type == DataType::Int64 || type == DataType::Int32 || type == DataType::Undefined,
                  "'{}' must be int32 or int64, not {}", name, type);
}

void require_one_element(const ShapeContext& context, std::string_view name, std::size_t index) {
  if (!context.has_input(index) || !context.input(index).dims) return;
  const Dims& dims = context.dims(index);
  context.require(may_equal(product(dims), 1), "'{}' must be one value, but has the shape {}", name, dims);
}

void require_sizes(const ShapeContext& context, std::string_view name, const Dims& sizes) {
  const auto is_negative = [](Dim size) { return size.is_constant() && size.value() < 0; };
  context.require(std::ranges::none_of(sizes, is_negative), "'{}' cannot be negative, but is {}", name,
                  sizes);
}

}  // namespace ferrule::detail
