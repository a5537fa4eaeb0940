#include "ops/matmul.hpp"

#include <algorithm>

#include "ops/epilogue.hpp"
#include "ops/integer_layers.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

Dims matrix(const ShapeContext& context, std::size_t input, bool transposed) {
  Dims dims = context.dims(input);
  context.require(dims.size() == 2, "input {} must be a matrix", input);
  if (transposed) std::swap(dims[0], dims[1]);
  return dims;
}

void matmul_rule(ShapeContext& context) {
  context.require_same_dtype(0, 2);
  Dims result = matmul_dims(context.dims(0), context.dims(1));
  context.count_products(result, context.dims(0).back());
  context.set_dims(std::move(result));
}

void gemm_rule(ShapeContext& context) {
  context.require_same_dtype(0, 3);
  const std::int64_t opset = context.node().opset;
  const GemmParams params = gemm_params(context.node());
  const Dims b = matrix(context, 1, params.transpose_b);
  Dims a = opset < 29 ? matrix(context, 0, false) : context.dims(0);
  if (params.transpose_a && a.size() > 1) std::swap(a[a.size() - 2], a.back());
  const Dims result = matmul_dims(a, b);
  context.count_products(result, b[0]);
  context.set_dims(result);
  if (!context.has_input(2)) return;
  const Dims& c = context.dims(2);
  context.require(std::ranges::equal(broadcast_dims(result, c), result, may_equal),
                  "C does not broadcast to {}", result);
  context.require(
      opset >= 7 || context.attributes().get_flag("broadcast") || std::ranges::equal(c, result, may_equal),
      "without 'broadcast', C must have the shape {}", result);
}

void linear_rule(ShapeContext& context) {
  const Dims weights = matrix(context, 1, gemm_params(context.node()).transpose_b);
  Dims result = matmul_dims(context.dims(0), weights);
  context.count_products(result, weights[0]);
  finish_epilogue_rule(context, std::move(result), weights[1]);
}

void integer_linear_rule(ShapeContext& context) {
  context.output().dtype = integer_layer_type(context);
  linear_rule(context);
}

}  // namespace

GemmParams gemm_params(const Node& node) {
  const Attributes& attributes = node.attributes;
  return {attributes.get_flag("transA"), attributes.get_flag("transB"), attributes.get_float("alpha", 1),
          attributes.get_float("beta", 1)};
}

bool is_product_with_bias(const Node& node, std::int64_t columns) {
  const GemmParams params = gemm_params(node);
  const Edge* bias = node.input(kBiasInput);
  return !params.transpose_a && params.alpha == 1 &&
         (bias == nullptr || (params.beta == 1 && bias->type.static_shape() == Shape{columns}));
}

Dims matmul_dims(Dims a, Dims b) {
  if (a.empty() || b.empty()) fail(ErrorCode::InvalidModel, "a scalar cannot be part of a matrix product");
  const auto take_last = [](Dims& dims) {
    const Dim last = dims.back();
    dims.pop_back();
    return last;
  };
  Dims matrix_dims;
  const Dim a_depth = take_last(a);
  if (!a.empty()) matrix_dims.push_back(take_last(a));
  if (b.size() > 1) matrix_dims.push_back(take_last(b));
  const Dim b_depth = take_last(b);
  if (!may_equal(a_depth, b_depth)) {
    fail(ErrorCode::InvalidModel, "inner dimensions differ: {} and {}", a_depth, b_depth);
  }
  Dims result = broadcast_dims(a, b);
  result.insert(result.end(), matrix_dims.begin(), matrix_dims.end());
  return result;
}

void add_matmul_operators(OperatorTable& table) {
  table.add({.type = "MatMul", .rule = matmul_rule, .inputs = {2}});
  table.add({.type = "Gemm",
             .rule = gemm_rule,
             .inputs = {2, 3},
             .attributes = "alpha beta broadcast transA transB"});
  table.add({.type = "Gemm",
             .since = 7,
             .rule = gemm_rule,
             .inputs = {2, 3},
             .attributes = "alpha beta transA transB"});
  table.add({.type = "Linear",
             .rule = linear_rule,
             .inputs = {2, 4},
             .attributes = "transB activation activation_alpha activation_beta residual_last",
             .domain = kFerruleDomain});
  table.add({.type = "IntegerLinear",
             .rule = integer_linear_rule,
             .inputs = {2, kIntegerLayerInputs},
             .attributes = "transB activation activation_alpha activation_beta residual_last "
                           "output_dtype output_grid inner_step inner_grid residual_grid",
             .domain = kFerruleDomain});
}

}  // namespace ferrule::detail
