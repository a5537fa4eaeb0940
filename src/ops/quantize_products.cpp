// Products of quantized tensors, as exact products of wider types.
#include <algorithm>

#include "ops/expansion.hpp"
#include "ops/quantize.hpp"
#include "ops/quantize_parameters.hpp"

namespace ferrule::detail {
namespace {

using enum DataType;

/// Quantized elements and what gives them a meaning. The scale and the zero point may be omitted.
struct Operand {
  std::string_view name;
  Term values;
  Term scale;
  Term zero;

  /// The values less the zero point, in a type that holds the difference.
  Term centered(DataType type) const {
    return zero ? values.cast(type) - zero.cast(type) : values.cast(type);
  }

  /// The same with its scale and zero point reshaped by `align`.
  template <typename Align>
  Operand aligned(const Align& align) const {
    return {name, values, scale ? align(scale) : scale, zero ? align(zero) : zero};
  }
};

Operand operand(const Expansion& e, std::string_view name, Term values, Term scale, Term zero) {
  if (zero && zero.dtype() != Undefined && values.dtype() != Undefined) {
    e.require(zero.dtype() == values.dtype(), "'{}' is {}, but its zero point is {}", name, values.dtype(),
              zero.dtype());
  }
  if (scale) require_one_of(fmt::format("{}_scale", name), scale.dtype(), {Float32, Float16, BFloat16});
  return {name, values, scale, zero};
}

/// Of the QLinear operators, which list each operand's three inputs together.
Operand scaled_operand(Expansion& e, std::string_view name, std::size_t first) {
  return operand(e, name, e.input(first), e.input(first + 1), e.input(first + 2));
}

void require_bytes(const Operand& x) { require_one_of(x.name, x.values.dtype(), {Int8, UInt8}); }

/// Quantizes sums of products. The result's scale and zero point are the inputs 6 and 7.
Term requantize(Expansion& e, Term sums, Term left_scale, Term right_scale) {
  const Operand y = operand(e, "y", e.input(7), e.input(6), e.input(7)).aligned([&](Term term) {
    return as_scalar(e, term, "y");
  });
  const Term factor = left_scale.cast(Float32) * right_scale.cast(Float32) / y.scale.cast(Float32);
  return (sums.cast(Float32) * factor).op("QuantizeLinear", {factor.scalar(1), y.zero});
}

/// [1] or [0], for a rank that only a run knows.
Term is_vector(Expansion& e, Term term) {
  return term.shape().shape().op("Equal", {e.ints({1})}).cast(Int64);
}

/// Where the other operand is a vector, the product lacks the axis that a scale would broadcast along.
Term product_scale(Expansion& e, Term scale, Term other, std::int64_t axis) {
  if (scale.type().has_rank(0) || (other.type().dims && other.rank() != 1)) return scale;
  if (scale.type().dims && other.type().dims) return scale.squeeze({axis});
  const Term drops = is_vector(e, other);
  const Term end = axis == -1 ? drops * -(kMaxRank + 1.0) + double{kMaxRank} : drops * -1 - 1;
  return scale.reshape_to(
      {scale.shape().op("Slice", {e.ints({0}), end}), axis == -1 ? e.ints({}) : scale.shape(-1)});
}

/// Shapes the parameters of a matrix so that they broadcast along `depth_axis`, which is -1 or -2.
Operand align_matrix(Expansion& e, const Operand& x, std::int64_t depth_axis) {
  return x.aligned([&](Term term) {
    if (!term.type().dims && !x.values.type().has_rank(1)) {
      if (depth_axis == -2) return term;
      const Term is_column = is_vector(e, term) * term.op("Size").op("Greater", {e.ints({1})}).cast(Int64);
      return term.reshape_to({term.shape(), e.ints({1}).op("Tile", {is_column})});
    }
    if (x.values.type().has_rank(1) || is_one_value(term)) return as_scalar(e, term, x.name);
    // A vector has one value for each row or column.
    const Term result = term.rank() == 1 ? term.unsqueeze({depth_axis}) : term;
    const Dims& dims = result.dims();
    const auto broadcasts = [&](const Dims& whole) {
      return dims.size() <= whole.size() &&
             std::equal(dims.rbegin(), dims.rend(), whole.rbegin(),
                        [](Dim own, Dim other) { return may_equal(own, 1) || may_equal(own, other); });
    };
    e.require(may_equal(dims.end()[depth_axis], 1) && (!x.values.type().dims || broadcasts(x.values.dims())),
              "a scale or zero point of the shape {} does not have one value for each {} of '{}'",
              term.dims(), depth_axis == -1 ? "row" : "column", x.name);
    return result;
  });
}

Term multiply_matrices(const Operand& a, const Operand& b) {
  const bool has_floats = is_floating_point(a.values.dtype()) || is_floating_point(b.values.dtype());
  const DataType type = has_floats ? Float32 : Int32;
  return a.centered(type).op("MatMul", {b.centered(type)});
}

void expand_matmul_integer(Expansion& e) {
  const Operand a = operand(e, "A", e.input(0), {}, e.input(2));
  const Operand b = operand(e, "B", e.input(1), {}, e.input(3));
  require_bytes(a);
  require_bytes(b);
  e.set_output(multiply_matrices(align_matrix(e, a, -1), align_matrix(e, b, -2)));
}

void expand_qlinear_matmul(Expansion& e) {
  for (const auto& [name, index] : {std::pair{"a", 0U}, {"b", 3U}, {"y_zero_point", 7U}}) {
    require_one_of(name, e.input(index).dtype(),
                   {Int8, UInt8, Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ});
  }
  const Operand a = align_matrix(e, scaled_operand(e, "a", 0), -1);
  const Operand b = align_matrix(e, scaled_operand(e, "b", 3), -2);
  e.set_output(requantize(e, multiply_matrices(a, b), product_scale(e, a.scale, b.values, -1),
                          product_scale(e, b.scale, a.values, -2)));
}

/// Shapes one value, or one for each filter of `w`, to be followed by as many axes as `w` has from `first`
/// on.
Term per_filter(Expansion& e, Term term, Term w, std::int64_t first) {
  if (term.type().has_rank(0)) return term;
  if (term.type().dims && w.type().dims) {
    e.require(w.rank() >= 3, "the weights need at least three dimensions");
    e.require(term.rank() == 1 && (may_equal(term.dims()[0], 1) || may_equal(term.dims()[0], w.dims()[0])),
              "a scale, zero point or bias of the shape {} does not suit {} filters", term.dims(),
              w.dims()[0]);
  }
  return term.reshape_to({e.ints({-1}), w.shape(first) * 0 + 1});
}

Term convolve(Expansion& e, Operand x, Operand w) {
  require_bytes(x);
  require_bytes(w);
  if (x.zero) x.zero = as_scalar(e, x.zero, x.name);
  if (w.zero) w.zero = per_filter(e, w.zero, w.values, 1);
  // The sums are exact in float64. On the way through int64 they wrap, as they would in 32 bits.
  return x.centered(Float64).op("Conv", {w.centered(Float64)}, e.attributes()).cast(Int64).cast(Int32);
}

void expand_conv_integer(Expansion& e) {
  e.set_output(
      convolve(e, operand(e, "x", e.input(0), {}, e.input(2)), operand(e, "w", e.input(1), {}, e.input(3))));
}

void expand_qlinear_conv(Expansion& e) {
  const Operand x = scaled_operand(e, "x", 0);
  const Operand w = scaled_operand(e, "w", 3);
  require_one_of("y_zero_point", e.input(7).dtype(), {Int8, UInt8});
  Term sums = convolve(e, x, w);
  if (const Term bias = e.input(8)) {
    require_one_of("B", bias.dtype(), {Int32});
    sums = sums + per_filter(e, bias, w.values, 2);
  }
  e.set_output(requantize(e, sums, as_scalar(e, x.scale, x.name), per_filter(e, w.scale, w.values, 2)));
}

}  // namespace

void add_quantized_product_operators(OperatorTable& table) {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  const auto add = [&](std::string_view type, Arity inputs, std::string_view attributes,
                       ExpandFunction expand) {
    table.add({.type = type, .since = 10, .inputs = inputs, .attributes = attributes, .expand = expand});
  };
  add("MatMulInteger", {2, 4}, {}, expand_matmul_integer);
  add("QLinearMatMul", {8}, {}, expand_qlinear_matmul);
  add("ConvInteger", {2, 4}, kWindow, expand_conv_integer);
  add("QLinearConv", {8, 9}, kWindow, expand_qlinear_conv);
}

}  // namespace ferrule::detail
