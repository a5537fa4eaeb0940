#include "ops/contrib/matmul_nbits.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/epilogue.hpp"
#include "ops/matmul.hpp"

namespace ferrule::detail {
namespace {

constexpr std::size_t kLinearScales = kResidualInput + 1;
constexpr std::size_t kLinearZeroPoints = kResidualInput + 2;
constexpr std::int64_t kInt8Accuracy = 4;

void check_attributes(const ShapeContext& context, const MatMulNBitsParams& params) {
  context.require(params.depth > 0 && params.columns > 0, "K and N must be positive, but are {} and {}",
                  params.depth, params.columns);
  context.require(params.bits >= 2 && params.bits <= 8, "bits must be from 2 to 8, but is {}", params.bits);
  context.require(
      params.block_size >= 16 && std::has_single_bit(static_cast<std::uint64_t>(params.block_size)),
      "block_size must be a power of two from 16 on, but is {}", params.block_size);
  const std::int64_t level = context.attributes().get_int("accuracy_level", 0);
  context.require(level >= 0 && level <= kInt8Accuracy, "accuracy_level must be from 0 to 4, but is {}",
                  level);
}

/// Older files have these matrices flat.
void check_per_column(const ShapeContext& context, std::size_t input, std::string_view name,
                      const Dims& wanted) {
  const Dims& dims = context.dims(input);
  context.require(std::ranges::equal(dims, wanted, may_equal) ||
                      (dims.size() == 1 && may_equal(dims[0], product(wanted))),
                  "{} must have the shape {}", name, wanted);
}

void check_weights(const ShapeContext& context, const MatMulNBitsParams& params) {
  const std::int64_t blocks = ceil_div(params.depth, params.block_size);
  const Dims wanted = {params.columns, blocks, checked_mul(params.block_size, params.bits) / 8};
  const Dims& b = context.dims(1);
  context.require(
      std::ranges::equal(b, wanted, [](Dim dim, Dim size) { return dim.is(0) || may_equal(dim, size); }),
      "B must have the shape {}", wanted);
  // An empty B stands for zeros, and has no parameters. An open size may still turn out to be 0.
  if (!same(b, wanted)) return;
  check_per_column(context, params.scales, "scales", {params.columns, blocks});
  if (!context.has_input(params.zero_points)) return;
  const bool is_packed = context.dtype(params.zero_points) == DataType::UInt8;
  check_per_column(context, params.zero_points, "zero_points",
                   {params.columns, is_packed ? ceil_div(blocks * params.bits, 8) : blocks});
}

void matmul_nbits_rule(ShapeContext& context) {
  const MatMulNBitsParams params = matmul_nbits_params(context.node());
  check_attributes(context, params);
  const DataType type = context.dtype(0);
  const auto is_like_a = [&](std::size_t input) {
    return !context.has_input(input) || context.dtype(input) == type;
  };
  context.require(context.dtype(1) == DataType::UInt8, "B must be uint8");
  context.require(is_like_a(params.scales) && is_like_a(params.bias), "scales and bias must be {}, like A",
                  type);
  context.require(is_like_a(params.zero_points) || context.dtype(params.zero_points) == DataType::UInt8,
                  "zero_points must be uint8, or {} like A", type);
  Dims result = matmul_dims(context.dims(0), {params.depth, params.columns});
  context.count_products(result, params.depth);
  if (params.has_epilogue) {
    finish_epilogue_rule(context, std::move(result), params.columns);
  } else {
    context.set_dims(std::move(result));
    if (context.has_input(params.bias)) check_per_column(context, params.bias, "bias", {params.columns});
  }
  // Weights in the layout of some device have a shape of their own.
  if (!context.attributes().get_flag("weight_prepacked")) check_weights(context, params);
}

}  // namespace

MatMulNBitsParams matmul_nbits_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  MatMulNBitsParams params{.depth = attributes.required<std::int64_t>("K"),
                           .columns = attributes.required<std::int64_t>("N"),
                           .bits = attributes.get_int("bits", 4),
                           .block_size = attributes.required<std::int64_t>("block_size"),
                           .allows_bytes = attributes.get_int("accuracy_level", 0) == kInt8Accuracy,
                           .has_epilogue = node.domain == kFerruleDomain};
  if (params.has_epilogue) {
    params.scales = kLinearScales;
    params.zero_points = kLinearZeroPoints;
    params.bias = kBiasInput;
  }
  return params;
}

NodeSpec linear_nbits_spec(const Node& node) {
  const MatMulNBitsParams params = matmul_nbits_params(node);
  NodeSpec spec{
      "LinearNBits", {node.inputs[0], node.inputs[1]}, node.attributes, std::string(kFerruleDomain)};
  spec.attributes.erase("weight_prepacked");
  spec.inputs.resize(kLinearZeroPoints + 1);
  spec.inputs[kBiasInput] = node.input(params.bias);
  spec.inputs[kLinearScales] = node.input(params.scales);
  spec.inputs[kLinearZeroPoints] = node.input(params.zero_points);
  return spec;
}

void add_matmul_nbits_operators(OperatorTable& table) {
  table.add({.type = "MatMulNBits",
             .rule = matmul_nbits_rule,
             .inputs = {3, 6},
             .attributes = "K N accuracy_level bits block_size weight_prepacked",
             .domain = kMicrosoftDomain});
  table.add({.type = "LinearNBits",
             .rule = matmul_nbits_rule,
             .inputs = {kLinearScales + 1, kLinearZeroPoints + 1, inputs_at(kBiasInput, kResidualInput)},
             .attributes = "K N accuracy_level bits block_size "
                           "activation activation_alpha activation_beta residual_last",
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
