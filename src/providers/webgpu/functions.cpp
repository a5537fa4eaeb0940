#include "providers/webgpu/functions.hpp"

#include "providers/webgpu/shader.hpp"

namespace ferrule::detail::webgpu {

// A driver may assume that no float is NaN, so tests for it look at the bits. The built-in functions are
// allowed an absolute error, which near a zero is a large relative one; series take their place there.
const std::string_view kLibrary = R"(
// Returns the remainder, and leaves the quotient.
fn split(number: ptr<function, i32>, size: i32) -> i32 {
  let whole = *number;
  *number = i32(u32(whole) / u32(size));
  return whole - *number * size;
}
fn is_nan(x: vec4f) -> vec4<bool> { return (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u); }
fn unless_nan(x: vec4f, result: vec4f) -> vec4f { return select(result, x, is_nan(x)); }
fn larger(x: vec4f, y: vec4f) -> vec4f { return unless_nan(x, unless_nan(y, max(x, y))); }
fn smaller(x: vec4f, y: vec4f) -> vec4f { return unless_nan(x, unless_nan(y, min(x, y))); }
fn clipped(x: vec4f, low: f32, high: f32) -> vec4f { return unless_nan(x, min(max(x, vec4f(low)), vec4f(high))); }
fn ordered(x: vec4f, y: vec4f, holds: vec4<bool>) -> vec4f { return vec4f(holds & !is_nan(x) & !is_nan(y)); }
fn if_negative(x: vec4f, result: vec4f) -> vec4f { return select(x, result, x < vec4f()); }
fn exponential(x: vec4f) -> vec4f { return unless_nan(x, exp(x)); }
fn logarithm(x: vec4f) -> vec4f {
  let t = (x - 1) / (x + 1);
  let s = t * t;
  let near = 2 * t * (1 + s * (1.0 / 3 + s * (1.0 / 5 + s * (1.0 / 7 + s / 9))));
  let far = select(select(log(x), vec4f(p.nan), x < vec4f()), vec4f(-p.infinity), x == vec4f());
  return unless_nan(x, select(far, near, abs(x - 1) < vec4f(0.3)));
}
fn exp_minus_one(x: vec4f) -> vec4f {
  let near = x * (1 + x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040))))));
  return select(exponential(x) - 1, near, abs(x) < vec4f(0.3));
}
fn sigmoid(x: vec4f) -> vec4f {
  let e = exponential(-abs(x));
  return select(vec4f(1), e, x < vec4f()) / (1 + e);
}
fn hyperbolic_tangent(x: vec4f) -> vec4f {
  let e = exp_minus_one(-2 * abs(x));
  return unless_nan(x, sign(x) * -e / (e + 2));
}
fn log_one_plus(x: vec4f) -> vec4f {
  return select(logarithm(1 + x), x * (1 - x * (0.5 - x * (1.0 / 3 - x / 4))), abs(x) < vec4f(0.03));
}
// 1 - erf(abs(x)), by formula 7.1.26 of Abramowitz and Stegun.
fn tail(x: vec4f) -> vec4f {
  let t = 1 / (1 + 0.3275911 * abs(x));
  let sum = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return sum * exponential(-x * x);
}
fn erf(x: vec4f) -> vec4f {
  let s = x * x;
  let near = 1.1283791671 * x * (1 - s * (1.0 / 3 - s * (1.0 / 10 - s * (1.0 / 42 - s * (1.0 / 216 - s / 1320)))));
  return unless_nan(x, select(sign(x) * (1 - tail(x)), near, s < vec4f(0.25)));
}
fn gelu(x: vec4f) -> vec4f {
  let half = 0.5 * tail(x * 0.70710678);
  return larger(x, vec4f(-20)) * select(1 - half, half, x < vec4f());
}
// The built-in one is not defined for a base of zero or less, and is not exact for whole exponents.
fn power(x: vec4f, y: vec4f) -> vec4f {
  let is_whole = floor(y) == y;
  var product = vec4f(1);
  var square = abs(x);
  var bits = vec4u(min(abs(y), vec4f(128)));
  for (var bit = 0; bit < 7; bit++) {
    product = select(product, product * square, (bits & vec4u(1)) != vec4u());
    square *= square;
    bits >>= vec4u(1);
  }
  var size = select(exponential(y * logarithm(abs(x))), vec4f(1), abs(x) == vec4f(1));
  size = select(size, select(product, 1 / product, y < vec4f()), is_whole & (abs(y) < vec4f(128)));
  size = select(size, sqrt(abs(x)), y == vec4f(0.5));
  let is_odd = is_whole & (floor(y / 2) != y / 2);
  let is_negative = bitcast<vec4i>(x) < vec4i();
  var result = select(size, -size, is_negative & is_odd);
  result = select(result, vec4f(p.nan), (x < vec4f()) & (x > vec4f(-p.infinity)) & !is_whole);
  return select(result, vec4f(1), (y == vec4f()) & !is_nan(y));
}
)";

namespace {

std::string_view common_formula(ElementFunction function) {
  using enum ElementFunction;
  switch (function) {
    case Identity: return "x";
    case Abs: return "abs(x)";
    case Neg: return "-x";
    case Add: return "x + y";
    case Sub: return "x - y";
    case Mul: return "x * y";
    default: fail(ErrorCode::Internal, "function {} has no formula", static_cast<int>(function));
  }
}

std::string_view integer_formula(ElementFunction function) {
  using enum ElementFunction;
  switch (function) {
    case Not: return "vec4i(x == vec4i())";
    case Sign: return "sign(x)";
    // As on the CPU, a division by zero gives zero.
    case Div: return "select(x / y, vec4i(), y == vec4i())";
    case Max: return "max(x, y)";
    case Min: return "min(x, y)";
    case Equal: return "vec4i(x == y)";
    case Less: return "vec4i(x < y)";
    case LessOrEqual: return "vec4i(x <= y)";
    case Greater: return "vec4i(x > y)";
    case GreaterOrEqual: return "vec4i(x >= y)";
    case Xor: return "vec4i(x != y)";
    case Where: return "select(z, y, x != vec4i())";
    default: return common_formula(function);
  }
}

std::string_view float_formula(ElementFunction function) {
  using enum ElementFunction;
  switch (function) {
    case Sign: return "unless_nan(x, sign(x))";
    case Floor: return "floor(x)";
    case Ceil: return "ceil(x)";
    case Round: return "round(x)";
    case Sqrt: return "sqrt(x)";
    case Reciprocal: return "1 / x";
    case Exp: return "exponential(x)";
    case Log: return "logarithm(x)";
    case Erf: return "erf(x)";
    case Tanh: return "hyperbolic_tangent(x)";
    case Sigmoid: return "sigmoid(x)";
    case Softplus: return "larger(x, vec4f()) + log_one_plus(exponential(-abs(x)))";
    case Clip: return "clipped(x, $alpha, $beta)";
    case LeakyRelu: return "if_negative(x, $alpha * x)";
    case Elu: return "if_negative(x, $alpha * exp_minus_one(x))";
    case HardSigmoid: return "clipped($alpha * x + $beta, 0, 1)";
    case HardSwish: return "x * clipped(x / 6 + 0.5, 0, 1)";
    case Swish: return "x * sigmoid($alpha * x)";
    case Gelu: return "gelu(x)";
    // (1 + tanh(u)) / 2 is the sigmoid of 2u.
    case GeluTanh: return "x * sigmoid(1.59576912 * (x + 0.044715 * x * x * x))";
    case IsNaN: return "vec4f(is_nan(x))";
    case Div: return "x / y";
    case Pow: return "power(x, y)";
    case Max: return "larger(x, y)";
    case Min: return "smaller(x, y)";
    case PRelu: return "if_negative(x, x * y)";
    case DivideByRoot: return "x / sqrt(y + $alpha)";
    case Equal: return "ordered(x, y, x == y)";
    case Less: return "ordered(x, y, x < y)";
    case LessOrEqual: return "ordered(x, y, x <= y)";
    case Greater: return "ordered(x, y, x > y)";
    case GreaterOrEqual: return "ordered(x, y, x >= y)";
    case Where: return "select(z, y, x != vec4f())";
    default: return common_formula(function);
  }
}

}  // namespace

bool has_formula(ElementFunction function) {
  return function != ElementFunction::Sin && function != ElementFunction::Cos;
}

std::string formula_of(Shader& shader, const std::string& name, const ElementOperation& operation,
                       bool is_integer) {
  const std::string_view formula = (is_integer ? integer_formula : float_formula)(operation.function);
  if (formula.find('$') == std::string_view::npos) return std::string(formula);
  return substituted(formula, {{"alpha", shader.real(name + "_alpha", operation.alpha)},
                               {"beta", shader.real(name + "_beta", operation.beta)}});
}

}  // namespace ferrule::detail::webgpu
