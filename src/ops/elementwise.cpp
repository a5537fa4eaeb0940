#include "ops/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/shape_context.hpp"
#include "ops/arguments.hpp"
#include "ops/elementwise_contents.hpp"
#include "ops/expansion.hpp"
#include "ops/float_constants.hpp"
#include "ops/operators.hpp"

namespace ferrule::detail {
namespace {

/// From this version on, Clip's bounds are inputs.
constexpr std::int64_t kClipInputsSince = 11;

void unary_rule(ShapeContext& context) { context.set_dims(context.dims(0)); }

void predicate_rule(ShapeContext& context) {
  context.output().dtype = DataType::Bool;
  unary_rule(context);
}

void broadcast_rule(ShapeContext& context) {
  Dims dims = context.dims(0);
  for (std::size_t i = 1; i < context.input_count(); ++i) dims = broadcast_dims(dims, context.dims(i));
  context.set_dims(std::move(dims));
}

void arithmetic_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  broadcast_rule(context);
}

void comparison_rule(ShapeContext& context) {
  context.output().dtype = DataType::Bool;
  arithmetic_rule(context);
}

void where_rule(ShapeContext& context) {
  context.output().dtype = context.dtype(1);
  require_type(context, "condition", 0, DataType::Bool);
  context.require_same_dtype(1, 3);
  broadcast_rule(context);
}

template <ShapeRule kRule, contents::Function kFunction>
void with_contents(ShapeContext& context) {
  kRule(context);
  contents::follow(context, kFunction);
}

template <contents::Function kFunction>
void extreme_rule(ShapeContext& context) {
  arithmetic_rule(context);
  if (context.input_count() == 2) contents::follow(context, kFunction);
}

void mod_rule(ShapeContext& context) {
  const std::int64_t fmod = context.attributes().get_int("fmod", 0);
  context.require(fmod == 0 || fmod == 1, "'fmod' is {}, but must be 0 or 1", fmod);
  with_contents<arithmetic_rule, contents::remainder>(context);
}

void bit_shift_rule(ShapeContext& context) {
  const auto& direction = context.attributes().required<std::string>("direction");
  context.require(direction == "LEFT" || direction == "RIGHT",
                  "'direction' is {}, but must be 'LEFT' or 'RIGHT'", quote(direction));
  arithmetic_rule(context);
}

void prelu_rule(ShapeContext& context) {
  context.require_same_dtype(0, 2);
  const Dims& x = context.dims(0);
  context.set_dims(x);
  const Dims& slope = context.dims(1);
  const auto fits = [](Dim from, Dim to) { return from.is(1) || may_equal(from, to); };
  context.require(slope.size() <= x.size() && std::equal(slope.rbegin(), slope.rend(), x.rbegin(), fits),
                  "the slope {} does not broadcast to the input {}", slope, x);
}

void gelu_rule(ShapeContext& context) {
  const std::string_view approximate = context.attributes().get_string("approximate", "none");
  context.require(approximate == "none" || approximate == "tanh",
                  "'approximate' is {}, but must be 'none' or 'tanh'", quote(approximate));
  unary_rule(context);
}

void clip_rule(ShapeContext& context) {
  context.require_same_dtype(0, context.input_count());
  // The standard asks for scalars, but exporters also write [1].
  require_one_element(context, "min", 1);
  require_one_element(context, "max", 2);
  unary_rule(context);
}

/// `fallback` if the bound is omitted; nothing if it is not one constant number.
std::optional<float> constant_bound(const Edge* bound, float fallback, const WeightResolver& weights) {
  if (bound == nullptr) return fallback;
  if (!bound->is_constant() || !is_float32_or_16(bound->weight->dtype)) return std::nullopt;
  if (bound->weight->shape.element_count() != 1) return std::nullopt;
  return to_floats(weights.load(*bound->weight)).front();
}

std::optional<Activation> clip_activation(const Node& node, const WeightResolver& weights) {
  const Coefficients fallback = coefficients_of(node);
  const std::optional<float> low = constant_bound(node.input(1), fallback.alpha, weights);
  const std::optional<float> high = constant_bound(node.input(2), fallback.beta, weights);
  if (!low || !high || std::isunordered(*low, *high)) return std::nullopt;
  return Activation{ActivationKind::Clip, *low, *high};
}

ActivationKind activation_kind(const Node& node) {
  if (node.is("Relu")) return ActivationKind::Clip;
  if (node.is("LeakyRelu")) return ActivationKind::LeakyRelu;
  if (node.is("HardSigmoid")) return ActivationKind::HardSigmoid;
  if (node.is("HardSwish")) return ActivationKind::HardSwish;
  if (node.is("Sigmoid")) return ActivationKind::Sigmoid;
  if (node.is("Swish")) return ActivationKind::Swish;
  if (node.is("Gelu")) return uses_tanh_approximation(node) ? ActivationKind::GeluTanh : ActivationKind::Gelu;
  if (node.is("Tanh")) return ActivationKind::Tanh;
  return ActivationKind::None;
}

Operator row(std::string_view type, std::int64_t since, ShapeRule rule, Arity inputs = {},
             std::string_view attributes = {}) {
  return {.type = type,
          .since = since,
          .rule = rule,
          .inputs = inputs,
          .attributes = attributes,
          .traits = kElementwise};
}

/// Appends axes of size 1 to `b`, so that broadcasting lays its first axis against `axis` of `a`.
Term aligned_at(Expansion& e, Term a, Term b, std::int64_t axis) {
  if (product(b.dims()).is(1)) return b;
  e.require(axis >= 0 && axis <= a.rank() - b.rank(), "{} does not fit into {} from axis {} on", b.dims(),
            a.dims(), axis);
  Ints appended(static_cast<std::size_t>(a.rank() - b.rank() - axis));
  std::iota(appended.begin(), appended.end(), b.rank());
  return b.unsqueeze(appended);
}

void expand_old_binary(Expansion& e) {
  const Term a = e.input(0);
  Term b = e.input(1);
  const auto* axis = e.attributes().find<std::int64_t>("axis");
  if (axis != nullptr && e.attributes().get_flag("broadcast")) b = aligned_at(e, a, b, *axis);
  e.set_output(a.op(e.node().op_type, {b}));
}

/// A vector of slopes had one for each channel.
void expand_old_prelu(Expansion& e) {
  const Term x = e.input(0);
  const Term slope = e.input(1);
  const bool is_by_channel = slope.rank() == 1 && !slope.dims()[0].is(1) && x.rank() > 1;
  e.set_output(x.op("PRelu", {is_by_channel ? aligned_at(e, x, slope, 1) : slope}));
}

// Before opset 7, broadcasting was not NumPy's. These rows have no kernels, so no fusion meets such a node.
void add_old_forms(OperatorTable& table) {
  for (const char* type :
       {"Add", "Sub", "Mul", "Div", "Pow", "Equal", "Less", "Greater", "And", "Or", "Xor"}) {
    table.add({.type = type, .inputs = {2}, .attributes = "axis broadcast", .expand = expand_old_binary});
  }
  table.add({.type = "PRelu", .inputs = {2}, .expand = expand_old_prelu});
}

void add_arithmetic(OperatorTable& table) {
  table.add(row("Add", 7, with_contents<arithmetic_rule, contents::add>, {2}));
  table.add(row("Sub", 7, with_contents<arithmetic_rule, contents::subtract>, {2}));
  table.add(row("Mul", 7, with_contents<arithmetic_rule, contents::multiply>, {2}));
  table.add(row("Div", 7, with_contents<arithmetic_rule, contents::divide>, {2}));
  table.add(row("Mod", 10, mod_rule, {2}, "fmod"));
  table.add(row("Pow", 7, broadcast_rule, {2}));
  table.add(row("PRelu", 7, prelu_rule, {2}));
  table.add(row("Max", 1, extreme_rule<contents::maximum>, {1, kVariadic}));
  table.add(row("Min", 1, extreme_rule<contents::minimum>, {1, kVariadic}));
  table.add(row("Sum", 1, arithmetic_rule, {1, kVariadic}));
  table.add(row("Mean", 1, arithmetic_rule, {1, kVariadic}));
}

void add_logic(OperatorTable& table) {
  table.add(row("Equal", 7, with_contents<comparison_rule, contents::equal>, {2}));
  table.add(row("Less", 7, with_contents<comparison_rule, contents::less>, {2}));
  table.add(row("LessOrEqual", 12, with_contents<comparison_rule, contents::less_or_equal>, {2}));
  table.add(row("Greater", 7, with_contents<comparison_rule, contents::greater>, {2}));
  table.add(row("GreaterOrEqual", 12, with_contents<comparison_rule, contents::greater_or_equal>, {2}));
  table.add(row("And", 7, with_contents<comparison_rule, contents::minimum>, {2}));
  table.add(row("Or", 7, with_contents<comparison_rule, contents::maximum>, {2}));
  table.add(row("Xor", 7, with_contents<comparison_rule, contents::subtract>, {2}));
  table.add(row("Not", 1, with_contents<predicate_rule, contents::logical_not>));
  table.add(row("Where", 9, with_contents<where_rule, contents::where>, {3}));
  table.add(row("IsNaN", 9, predicate_rule));
  table.add(row("IsInf", 10, predicate_rule, {}, "detect_negative detect_positive"));
}

void add_bitwise(OperatorTable& table) {
  for (const char* type : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    table.add(row(type, 18, arithmetic_rule, {2}));
  }
  table.add(row("BitwiseNot", 18, unary_rule));
  table.add(row("BitShift", 11, bit_shift_rule, {2}, "direction"));
}

void add_functions(OperatorTable& table) {
  for (const char* type :
       {"Abs", "Floor", "Ceil", "Sqrt", "Reciprocal", "Exp", "Log", "Tanh", "Sigmoid", "Relu", "Softplus"}) {
    table.add(row(type, 1, unary_rule));
  }
  table.add(row("Neg", 1, with_contents<unary_rule, contents::negate>));
  table.add(row("Sign", 9, unary_rule));
  table.add(row("Round", 11, unary_rule));
  table.add(row("Erf", 9, unary_rule));
  for (const char* type : {"Sin", "Cos", "Tan", "Asin", "Acos", "Atan"}) table.add(row(type, 7, unary_rule));
  for (const char* type : {"Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}) table.add(row(type, 9, unary_rule));
  table.add(row("Expm1", 29, unary_rule));
  table.add(row("Log1p", 29, unary_rule));
  table.add(row("Softsign", 1, unary_rule));
  table.add(row("Mish", 18, unary_rule));
  table.add(row("Celu", 12, unary_rule, {}, "alpha"));
  table.add(row("ThresholdedRelu", 10, unary_rule, {}, "alpha"));
  table.add(row("Shrink", 9, unary_rule, {}, "bias lambd"));
  table.add(row("LeakyRelu", 1, unary_rule, {}, "alpha"));
  table.add(row("Elu", 1, unary_rule, {}, "alpha"));
  table.add(row("Selu", 6, unary_rule, {}, "alpha gamma"));
  table.add(row("HardSigmoid", 1, unary_rule, {}, "alpha beta"));
  table.add(row("HardSwish", 14, unary_rule));
  table.add(row("Gelu", 20, gelu_rule, {}, "approximate"));
  table.add(row("Swish", 24, unary_rule, {}, "alpha"));
  table.add(row("Clip", 1, unary_rule, {}, "max min"));
  table.add(row("Clip", kClipInputsSince, clip_rule, {1, 3}));
}

}  // namespace

Coefficients coefficients_of(const Node& node) {
  using Limits = std::numeric_limits<float>;
  const auto get = [&](std::string_view name, float fallback) {
    return node.attributes.get_float(name, fallback);
  };
  if (node.is("Relu")) return {0, Limits::infinity()};
  if (node.is("Clip")) return {get("min", Limits::lowest()), get("max", Limits::max())};
  if (node.is("LeakyRelu")) return {get("alpha", 0.01F)};
  if (node.is("Elu") || node.is("Celu") || node.is("Swish") || node.is("ThresholdedRelu"))
    return {get("alpha", 1)};
  if (node.is("Shrink")) return {get("lambd", 0.5F), get("bias", 0)};
  if (node.is("Selu")) return {get("alpha", 1.67326319F), get("gamma", 1.05070102F)};
  if (node.is("HardSigmoid")) return {get("alpha", 0.2F), get("beta", 0.5F)};
  return {};
}

bool uses_tanh_approximation(const Node& node) {
  return node.attributes.get_string("approximate", "none") == "tanh";
}

std::optional<Activation> activation_of(const Node& node, const WeightResolver& weights) {
  if (node.input(0) == nullptr || !is_float32_or_16(node.input(0)->type.dtype)) return std::nullopt;
  if (node.is("Clip")) return clip_activation(node, weights);
  const ActivationKind kind = activation_kind(node);
  if (kind == ActivationKind::None) return std::nullopt;
  const auto [alpha, beta] = coefficients_of(node);
  return Activation{kind, alpha, beta};
}

void add_elementwise_operators(OperatorTable& table) {
  add_arithmetic(table);
  add_logic(table);
  add_bitwise(table);
  add_old_forms(table);
  add_functions(table);
  // Several of the above in one. The attributes say which, in the terms of the provider that joined them.
  Operator chain =
      row("ElementwiseChain", 1, arithmetic_rule, {1, kVariadic}, "functions operands reversed coefficients");
  chain.domain = kFerruleDomain;
  table.add(chain);
}

}  // namespace ferrule::detail
