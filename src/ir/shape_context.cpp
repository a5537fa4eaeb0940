#include "ir/shape_context.hpp"

#include <algorithm>
#include <limits>

#include "base/tensor_access.hpp"

namespace ferrule::detail {

ShapeContext::ShapeContext(const Node& node, std::span<const RuleInput> inputs, std::span<TypeInfo> outputs,
                           bool in_run)
    : node_(node), inputs_(inputs), outputs_(outputs), in_run_(in_run) {
  for (TypeInfo& output : outputs_) output = {.dtype = has_input(0) ? dtype(0) : DataType::Undefined};
}

const TypeInfo& ShapeContext::input(std::size_t index) const {
  require(has_input(index), "input {} is required", index);
  return *inputs_[index].type;
}

const Dims& ShapeContext::dims(std::size_t index) const {
  const TypeInfo& type = input(index);
  if (!type.dims) throw Undetermined{};
  return *type.dims;
}

const Tensor& ShapeContext::value(std::size_t index) const {
  require(has_input(index), "input {} is required", index);
  if (inputs_[index].value == nullptr) throw Undetermined{};
  return *inputs_[index].value;
}

Dims ShapeContext::contents(std::size_t index) const {
  const TypeInfo& type = input(index);
  if (inputs_[index].value != nullptr) return to_dims(to_int64s(*inputs_[index].value));
  if (type.contents) return *type.contents;
  const Dim count = product(dims(index));
  if (!count.is_constant() || count.value() > kMaxContents) throw Undetermined{};
  Dims unknowns(static_cast<std::size_t>(count.value()), Dim::unknown());
  return unknowns;
}

Ints ShapeContext::ints(std::size_t index) const {
  if (has_input(index) && inputs_[index].value != nullptr) return to_int64s(*inputs_[index].value);
  std::optional<Ints> values = to_constants(contents(index));
  if (!values) throw Undetermined{};
  return std::move(*values);
}

const Dims* ShapeContext::followed_contents(std::size_t index) const {
  if (in_run_ || !has_input(index)) return nullptr;
  const std::optional<Dims>& known = inputs_[index].type->contents;
  return known ? &*known : nullptr;
}

void ShapeContext::count_products(std::span<const Dim> result, Dim depth) {
  const auto size = [](Dim dim) {
    return dim.is_constant() ? static_cast<double>(dim.value()) : std::numeric_limits<double>::quiet_NaN();
  };
  double flops = 2 * size(depth);
  for (const Dim dim : result) flops *= size(dim);
  flops_ += flops;
}

std::size_t ShapeContext::axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail(ErrorCode::InvalidModel, "axis {} is out of range for {} dimensions", axis, rank);
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

void ShapeContext::require_same_dtype(std::size_t first, std::size_t last) const {
  DataType common = DataType::Undefined;
  for (std::size_t index = first; index < std::min(last, inputs_.size()); ++index) {
    if (!has_input(index) || dtype(index) == DataType::Undefined) continue;
    if (common == DataType::Undefined) common = dtype(index);
    require(dtype(index) == common, "element types differ: {} and {}", common, dtype(index));
  }
}

Dims broadcast_dims(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const std::optional<Dim> dim = broadcast(a[a.size() - back], b[b.size() - back]);
    if (!dim) fail(ErrorCode::InvalidModel, "the shapes {} and {} do not broadcast", a, b);
    result[result.size() - back] = *dim;
  }
  return result;
}

}  // namespace ferrule::detail
