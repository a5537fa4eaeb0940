#include "ops/quantize.hpp"

#include <algorithm>

#include "ops/arguments.hpp"
#include "ops/cast.hpp"
#include "ops/operators.hpp"
#include "ops/quantize_packing.hpp"

namespace ferrule::detail {
namespace {

using enum DataType;

bool is_quantized(DataType type) {
  if (is_integer(type)) return bit_width(type) <= 16;
  return is_floating_point(type) && bit_width(type) <= 8 && type != Float8E8M0;
}

bool may_be_one_value(const Dims& dims) { return may_equal(product(dims), 1); }

void require_scale_shape(const ShapeContext& context, const QuantizeParams& params) {
  const Dims& x = context.dims(0);
  const Dims& scale = context.dims(1);
  if (params.block_size > 0 ? scale.empty() : may_be_one_value(scale)) return;
  const std::size_t axis = ShapeContext::axis(params.axis, x.size());
  Dims wanted = {x[axis]};
  if (params.block_size > 0) {
    wanted = x;
    wanted[axis] = ceil_div(x[axis], Dim(params.block_size));
  }
  context.require(std::ranges::equal(scale, wanted, may_equal),
                  "the scale must be a scalar or have the shape {}, but has the shape {}", wanted, scale);
}

void finish_linear_rule(ShapeContext& context) {
  const QuantizeParams params = quantize_params(context.node());
  context.set_dims(context.dims(0));
  require_scale_shape(context, params);
  if (!context.has_input(2)) return;
  const Dims& scale = context.dims(1);
  const Dims& zero = context.dims(2);
  context.require(
      std::ranges::equal(scale, zero, may_equal) || (may_be_one_value(scale) && may_be_one_value(zero)),
      "the scale has the shape {}, but the zero point has {}", scale, zero);
}

void quantize_rule(ShapeContext& context) {
  const DataType type = context.output().dtype =
      type_attribute(context.attributes(), "output_dtype", context.has_input(2) ? context.dtype(2) : UInt8);
  context.require(type == Undefined || is_quantized(type), "{} is not a quantized type", type);
  require_one_of("x", context.dtype(0), {Float32, Float16, BFloat16, Int32});
  require_one_of("y_scale", context.dtype(1), {Float32, Float16, BFloat16, Int32, Float8E8M0});
  require_type(context, "y_zero_point", 2, type);
  require_one_of("precision", division_type(context.node(), context.dtype(1)),
                 {Float32, Float16, BFloat16, Float64});
  finish_linear_rule(context);
}

void dequantize_rule(ShapeContext& context) {
  const DataType type = context.output().dtype =
      type_attribute(context.attributes(), "output_dtype", context.dtype(1));
  const DataType from = context.dtype(0);
  context.require(from == Undefined || from == Int32 || is_quantized(from), "{} is not a quantized type",
                  from);
  require_one_of("x_scale", context.dtype(1), {Float32, Float16, BFloat16, Float8E8M0});
  require_type(context, "x_zero_point", 2, from);
  require_one_of("output_dtype", type, {Float32, Float16, BFloat16});
  finish_linear_rule(context);
}

void dynamic_quantize_rule(ShapeContext& context) {
  context.output(0).dtype = UInt8;
  context.output(1) = {.dtype = Float32, .dims = Dims{}};
  context.output(2) = {.dtype = UInt8, .dims = Dims{}};
  require_type(context, "x", 0, Float32);
  context.set_dims(context.dims(0));
}

}  // namespace

QuantizeParams quantize_params(const Node& node) {
  const std::int64_t block_size = node.attributes.get_int("block_size", 0);
  if (block_size < 0) fail(ErrorCode::InvalidModel, "block_size cannot be negative, but is {}", block_size);
  return {node.attributes.get_int("axis", 1), block_size};
}

bool has_one_scale(const Node& node) {
  const std::optional<Shape> scale = node.inputs[1]->type.static_shape();
  return scale && scale->element_count() == 1 && quantize_params(node).block_size == 0;
}

DataType division_type(const Node& node, DataType scale) {
  const DataType type = type_attribute(node.attributes, "precision", scale);
  // Neither of these can hold a quotient that is yet to be rounded.
  return type == Int32 ? Float64 : type == Float8E8M0 ? Float32 : type;
}

void require_one_of(std::string_view name, DataType type, std::initializer_list<DataType> allowed) {
  if (type == Undefined || std::ranges::count(allowed, type) > 0) return;
  fail(ErrorCode::InvalidModel, "'{}' must be {}, not {}", name, fmt::join(allowed, " or "), type);
}

void add_quantize_operators(OperatorTable& table) {
  table.add({.type = "QuantizeLinear",
             .since = 10,
             .rule = quantize_rule,
             .inputs = {2, 3},
             .attributes = "axis block_size output_dtype precision saturate"});
  table.add({.type = "DequantizeLinear",
             .since = 10,
             .rule = dequantize_rule,
             .inputs = {2, 3},
             .attributes = "axis block_size output_dtype"});
  table.add({.type = "DynamicQuantizeLinear", .since = 11, .rule = dynamic_quantize_rule, .outputs = {3}});
  add_quantized_product_operators(table);
  add_packing_operators(table);
}

}  // namespace ferrule::detail
