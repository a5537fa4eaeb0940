// Operators that make a tensor from shapes and scalars.
#include "ops/generator.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/float16.hpp"
#include "base/tensor_access.hpp"
#include "ops/arguments.hpp"
#include "ops/contents.hpp"
#include "ops/expansion.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

void shape_rule(ShapeContext& context) {
  context.output() = {.dtype = DataType::Int64, .dims = Dims{Dim::unknown()}};
  const std::span<const Dim> input = context.dims(0);
  const AxisRange axes = shape_axes(context.node(), input.size());
  const std::span<const Dim> sizes = input.subspan(axes.first, axes.count);
  context.set_dims({std::ssize(sizes)});
  context.output().contents = Dims(sizes.begin(), sizes.end());
}

void size_rule(ShapeContext& context) {
  context.output() = {.dtype = DataType::Int64, .dims = Dims{}};
  context.output().contents = Dims{product(context.dims(0))};
}

void constant_of_shape_rule(ShapeContext& context) {
  const Tensor value = constant_of_shape_value(context.node());
  context.output().dtype = value.dtype();
  Dims dims = required_list(context, "shape", 0);
  require_sizes(context, "shape", dims);
  context.set_dims(std::move(dims));
  set_contents(context.output(), [&](const Shape& /*index*/) { return Dim(to_int64s(value)[0]); });
}

/// Exact for all integers: the distance between any two fits 64 bits without a sign.
std::int64_t integer_range_count(std::int64_t start, std::int64_t limit, std::int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const auto low = static_cast<std::uint64_t>(std::min(start, limit));
  const auto high = static_cast<std::uint64_t>(std::max(start, limit));
  const std::uint64_t stride = delta > 0 ? delta : 0 - static_cast<std::uint64_t>(delta);
  const std::uint64_t count = (high - low - 1) / stride + 1;
  if (count > std::numeric_limits<std::int64_t>::max()) throw_size_overflow();
  return static_cast<std::int64_t>(count);
}

Dim range_count(const ShapeContext& context, Dim start, Dim limit, Dim delta) {
  context.require(!delta.is(0), "'delta' cannot be 0");
  if (!delta.is_constant()) return Dim::unknown();
  if (start.is_constant() && limit.is_constant()) {
    return integer_range_count(start.value(), limit.value(), delta.value());
  }
  // The symbolic form negates its operands, and the lowest integer has no negative.
  if (start.is(INT64_MIN) || limit.is(INT64_MIN) || delta.is(INT64_MIN)) return Dim::unknown();
  const bool ascends = delta.value() > 0;
  const Dim distance = max(ascends ? limit - start : start - limit, 0);
  return ceil_div(distance, ascends ? delta : 0 - delta);
}

template <typename T>
auto widened(const Tensor& scalar) {
  T value{};
  std::memcpy(&value, scalar.bytes(), sizeof(T));
  if constexpr (HalfFloat<T>) {
    return value.to_float();
  } else {
    return value;
  }
}

/// The distance is rounded to `Computed` as the elements are, so that the last one stays short of the limit.
template <typename T, typename Computed>
Dim floating_range_count(const ShapeContext& context) {
  const Computed start = widened<T>(context.value(0));
  const Computed limit = widened<T>(context.value(1));
  const double delta = widened<T>(context.value(2));
  context.require(delta != 0, "'delta' cannot be 0");
  const double count = std::ceil((limit - start) / delta);
  context.require(count < 0x1p63, "a range from {} to {} in steps of {} has no end", start, limit, delta);
  return static_cast<std::int64_t>(std::max(count, 0.0));
}

template <HalfFloat T>
Dim half_range_count(const ShapeContext& context) {
  return range_stash_type(context.node()) == DataType::Float32 ? floating_range_count<T, float>(context)
                                                               : floating_range_count<T, double>(context);
}

/// For the types whose contents are not followed.
Dim range_count_from_values(const ShapeContext& context) {
  const auto int16_at = [&](std::size_t index) { return widened<std::int16_t>(context.value(index)); };
  switch (context.dtype(0)) {
    case DataType::Int16: return range_count(context, int16_at(0), int16_at(1), int16_at(2));
    case DataType::Float16: return half_range_count<Float16>(context);
    case DataType::BFloat16: return half_range_count<BFloat16>(context);
    case DataType::Float32: return floating_range_count<float, float>(context);
    case DataType::Float64: return floating_range_count<double, double>(context);
    case DataType::Undefined: return Dim::unknown();
    default: fail(ErrorCode::InvalidModel, "a range cannot be of {}", context.dtype(0));
  }
}

void range_rule(ShapeContext& context) {
  context.set_dims({Dim::unknown()});
  context.require_same_dtype(0, 3);
  require_one_element(context, "start", 0);
  require_one_element(context, "limit", 1);
  require_one_element(context, "delta", 2);
  if (context.dtype(0) != DataType::Int64 && context.dtype(0) != DataType::Int32) {
    return context.set_dims({range_count_from_values(context)});
  }
  context.set_dims(
      {range_count(context, context.contents(0)[0], context.contents(1)[0], context.contents(2)[0])});
}

void eye_like_rule(ShapeContext& context) {
  const DataType type = context.output().dtype = generated_type(context.node(), context.dtype(0));
  context.require(
      type == DataType::Undefined || type == DataType::Bool || is_integer(type) || is_floating_point(type),
      "an identity matrix cannot be of {}", type);
  context.set_dims(Dims(2, Dim::unknown()));
  const Dims& dims = context.dims(0);
  context.require(dims.size() == 2, "the input must be a matrix, but has the shape {}", dims);
  context.set_dims(dims);
}

void expand_eye_like(Expansion& e) {
  // Split refuses any other rank than 2, if only a run tells it.
  const std::vector<Term> sizes = e.add({"Split", {e.input(0).shape().edge(), e.ints({1, 1}).edge()}}, 2);
  const auto positions = [&](Term size) {
    return e.op("Range", {e.integer(0), size.squeeze({0}), e.integer(1)});
  };
  const Term diagonal = positions(sizes[0]).unsqueeze({1}) + e.integer(e.attributes().get_int("k", 0));
  e.set_output(diagonal.op("Equal", {positions(sizes[1])}).cast(e.node().output()->type.dtype));
}

}  // namespace

DataType generated_type(const Node& node, DataType fallback) {
  const auto* number = node.attributes.find<std::int64_t>("dtype");
  if (number == nullptr) return fallback;
  const DataType type = data_type_from_onnx(*number).value_or(DataType::Undefined);
  if (type == DataType::Undefined)
    fail(ErrorCode::InvalidModel, "'dtype' is {}, which is no element type", *number);
  return type;
}

AxisRange shape_axes(const Node& node, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  const auto clamped = [&](std::int64_t axis) {
    return static_cast<std::size_t>(std::clamp<std::int64_t>(axis < 0 ? axis + count : axis, 0, count));
  };
  const std::size_t first = clamped(node.attributes.get_int("start", 0));
  const std::size_t last = clamped(node.attributes.get_int("end", count));
  return {.first = first, .count = std::max(first, last) - first};
}

Tensor constant_of_shape_value(const Node& node) {
  const Tensor* value = node.attributes.find<Tensor>("value");
  if (value == nullptr) return Tensor::zeros(DataType::Float32, {});
  if (value->element_count() != 1)
    fail(ErrorCode::InvalidModel, "'value' must have one element, but is {}", *value);
  return *value;
}

DataType range_stash_type(const Node& node) {
  const std::int64_t number = node.attributes.get_int("stash_type", 1);
  const std::optional<DataType> type = data_type_from_onnx(number);
  if (type != DataType::Float32 && type != DataType::Float64) {
    fail(ErrorCode::Unsupported, "'stash_type' is {}, but a range is computed in float32 (1) or float64 (11)",
         number);
  }
  return *type;
}

void add_generator_operators(OperatorTable& table) {
  table.add({.type = "Shape", .rule = shape_rule, .traits = kReadsShapeOnly});
  table.add({.type = "Shape",
             .since = 15,
             .rule = shape_rule,
             .attributes = "start end",
             .traits = kReadsShapeOnly});
  table.add({.type = "Size", .rule = size_rule, .traits = kReadsShapeOnly});
  table.add({.type = "EyeLike",
             .since = 9,
             .rule = eye_like_rule,
             .attributes = "dtype k",
             .expand = expand_eye_like});
  table.add({.type = "ConstantOfShape",
             .since = 9,
             .rule = constant_of_shape_rule,
             .attributes = "value",
             .reads_values = inputs_at(0)});
  table.add(
      {.type = "Range", .since = 11, .rule = range_rule, .inputs = {3}, .reads_values = inputs_at(0, 1, 2)});
  table.add({.type = "Range",
             .since = 27,
             .rule = range_rule,
             .inputs = {3},
             .attributes = "stash_type",
             .reads_values = inputs_at(0, 1, 2)});
}

}  // namespace ferrule::detail
