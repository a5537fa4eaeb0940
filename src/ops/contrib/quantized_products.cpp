// ONNX Runtime's products with a quantized matrix, in the forms that standard quantized models have.
#include <algorithm>

#include "ops/contrib/attention.hpp"
#include "ops/contrib/input_checks.hpp"
#include "ops/contrib/operators.hpp"
#include "ops/contrib/quantized.hpp"
#include "ops/quantize.hpp"
#include "ops/quantize_parameters.hpp"

namespace ferrule::detail {
namespace {

using enum DataType;

/// The zero point may be omitted.
struct QuantizedMatrix {
  Term values;
  Term scale;
  Term zero;
};

/// A single value loses its axes, which would otherwise be added to a product of vectors.
Term scalar_if_single(Term parameter) {
  const bool has_idle_axes = parameter && is_one_value(parameter) && parameter.rank() > 0;
  return has_idle_axes ? parameter.reshape({}) : parameter;
}

/// `a b + bias`, in the type of the scales. The scales broadcast against the product, and the bias, which may
/// be omitted, has a value for each column.
Term scaled_product(Expansion& e, const QuantizedMatrix& a, const QuantizedMatrix& b, Term bias) {
  require_one_of("a_scale", a.scale.dtype(), {Float32, Float16});
  require_one_of("b_scale", b.scale.dtype(), {Float32, Float16});
  const Term sums = e.op("MatMulInteger", {a.values, b.values, a.zero, b.zero}).cast(Float32);
  Term result = sums * (scalar_if_single(a.scale).cast(Float32) * scalar_if_single(b.scale).cast(Float32));
  if (bias) {
    require_one_of("bias", bias.dtype(), {Float32, Float16});
    result = result + (bias.type().has_rank(1) ? bias : bias.reshape({-1})).cast(Float32);
  }
  return result.cast(b.scale.dtype());
}

void expand_matmul_to_float(Expansion& e) {
  e.set_output(scaled_product(e, {e.input(0), e.input(2), e.input(4)}, {e.input(1), e.input(3), e.input(5)},
                              e.input(6)));
}

void expand_dynamic_matmul(Expansion& e) {
  const std::vector<Term> a = e.add({.op_type = "DynamicQuantizeLinear", .inputs = {e.input(0).edge()}}, 3);
  e.set_output(scaled_product(e, {a[0], a[1], a[2]}, {e.input(1), e.input(2), e.input(3)}, e.input(4)));
}

void expand_quantized_attention(Expansion& e) {
  enum Input : std::uint8_t {
    kInput,
    kWeights,
    kBias,
    kScale,
    kWeightScale,
    kMask,
    kZero,
    kWeightZero,
    kPast
  };
  check_rank("weight", e.input(kWeights), 2);
  check_shape("bias", e.input(kBias), {known_size(e.input(kWeights), 1)});
  const QuantizedMatrix x{e.input(kInput), as_scalar(e, e.input(kScale), "input"),
                          as_scalar(e, e.input(kZero), "input")};
  const QuantizedMatrix weights{e.input(kWeights), e.input(kWeightScale), e.input(kWeightZero)};
  attend_projected(e, scaled_product(e, x, weights, e.input(kBias)), e.input(kMask), e.input(kPast), {});
}

/// QGemm's integers `c`, which are in units of `scale`: one value, or one for each column.
Term dequantize_bias(Term c, Term scale) {
  require_one_of("C", c.dtype(), {Int32});
  if (scale.type().has_rank(0)) return c.op("DequantizeLinear", {scale});
  const bool has_columns =
      c.type().dims && c.rank() > 0 && scale.type().has_rank(1) && same(c.dims().back(), scale.dims()[0]);
  return has_columns ? c.op("DequantizeLinear", {scale}, {{"axis", c.rank() - 1}}) : c.cast(Float32) * scale;
}

void expand_gemm(Expansion& e) {
  const Term a = dequantized_input(e, "A", 0);
  require_one_of("B", e.input(3).dtype(), {Int8, UInt8});
  require_one_of("b_scale", e.input(4).dtype(), {Float32});
  const Term b_scale = scalar_if_single(e.input(4));
  const std::int64_t column_axis = e.attributes().get_flag("transB") ? 0 : 1;
  const Term b =
      e.input(3).op("DequantizeLinear", {b_scale, scalar_if_single(e.input(5))}, {{"axis", column_axis}});
  const Term c = e.input(6) ? dequantize_bias(e.input(6), as_scalar(e, e.input(1), "A") * b_scale) : Term();
  // C is added to the integer sums, so alpha scales it too.
  Attributes attributes = e.attributes();
  if (const float alpha = attributes.get_float("alpha", 1); alpha != 1) attributes.set("beta", alpha);
  const Term real = a.op("Gemm", {b, c}, std::move(attributes));
  e.require(!e.input(7) == !e.input(8), "'y_scale' and 'y_zero_point' must be given together");
  e.set_output(e.input(7) ? quantized_output(e, real, 7, e.input(0)) : real);
}

/// LSTM's form of weights that are stored as [directions, inputs, gate rows], with a scale for each direction
/// or for each of its gate rows.
Term recurrent_weights(Expansion& e, std::string_view name, const QuantizedMatrix& stored) {
  require_one_of(name, stored.values.dtype(), {Int8, UInt8});
  const Term rows = stored.values.transpose({0, 2, 1});
  for (const Term parameter : {stored.scale, stored.zero}) {
    if (!parameter.type().dims || !rows.type().dims) continue;
    const Dims& dims = parameter.dims();
    e.require((dims.size() == 1 || dims.size() == 2) &&
                  std::equal(dims.begin(), dims.end(), rows.dims().begin(), may_equal),
              "the scale and zero point of '{}' must have the shape [{}] or [{},{}], not {}", name,
              rows.dims()[0], rows.dims()[0], rows.dims()[1], dims);
  }
  const Term scales = stored.scale.reshape({-1});
  return rows.reshape_to({scales.shape(), e.ints({-1})})
      .op("DequantizeLinear", {scales, stored.zero.reshape({-1})}, {{"axis", std::int64_t{0}}})
      .reshape_to({rows.shape()});
}

// ONNX Runtime also rounds the input and each step's hidden state to 8 bits. Here they stay as they are.
void expand_dynamic_lstm(Expansion& e) {
  NodeSpec lstm{.op_type = "LSTM", .attributes = e.attributes()};
  for (std::size_t i = 0; i < 8; ++i) lstm.inputs.push_back(e.input(i).edge());
  lstm.inputs[1] = recurrent_weights(e, "W", {e.input(1), e.input(8), e.input(9)}).edge();
  lstm.inputs[2] = recurrent_weights(e, "R", {e.input(2), e.input(10), e.input(11)}).edge();
  const std::vector<Term> results = e.add(std::move(lstm), e.node().outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) e.set_output(results[i], i);
}

}  // namespace

void add_contrib_quantized_products(OperatorTable& table) {
  table.add({.type = "MatMulIntegerToFloat",
             .inputs = {4, 7},
             .domain = kMicrosoftDomain,
             .expand = expand_matmul_to_float});
  table.add({.type = "DynamicQuantizeMatMul",
             .inputs = {3, 5},
             .domain = kMicrosoftDomain,
             .expand = expand_dynamic_matmul});
  table.add(
      {.type = "QAttention",
       .inputs = {5, 9},
       .outputs = {1, 2},
       .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
       .domain = kMicrosoftDomain,
       .expand = expand_quantized_attention});
  table.add({.type = "QGemm",
             .inputs = {6, 9},
             .attributes = "alpha transA transB",
             .domain = kMicrosoftDomain,
             .expand = expand_gemm});
  table.add(
      {.type = "DynamicQuantizeLSTM",
       .inputs = {12, 12, inputs_at(3, 4, 5, 6, 7)},
       .outputs = {0, 3},
       .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       .domain = kMicrosoftDomain,
       .expand = expand_dynamic_lstm});
}

}  // namespace ferrule::detail
