// What a kernel can do to an element.
#pragma once

#include "base/element_function.hpp"
#include "providers/cuda/seam/portable.hpp"

namespace ferrule::detail::cuda {

using Function = ElementFunction;
using Operation = ElementOperation;

template <typename C, int V, typename Formula>
FERRULE_PORTABLE void update(Pack<C, V>& x, const Formula& formula) {
  for (int i = 0; i < V; ++i) x.at[i] = static_cast<C>(formula(x.at[i]));
}

template <typename C, int V, typename Formula>
FERRULE_PORTABLE void update(Pack<C, V>& x, const Pack<C, V>& y, const Formula& formula) {
  for (int i = 0; i < V; ++i) x.at[i] = static_cast<C>(formula(x.at[i], y.at[i]));
}

FERRULE_PORTABLE float sigmoid_of(float x) { return 1 / (1 + expf(-x)); }
FERRULE_PORTABLE float clipped(float x, float low, float high) { return smaller(larger(x, low), high); }

/// The functions that a layer can end with. The choice is made once for a whole vector.
template <int V>
FERRULE_PORTABLE void activate(const Operation& op, Pack<float, V>& values) {
  const float a = op.alpha;
  const float b = op.beta;
  switch (op.function) {
    case Function::Tanh: return update(values, [](float x) { return tanhf(x); });
    case Function::Sigmoid: return update(values, [](float x) { return sigmoid_of(x); });
    case Function::Clip: return update(values, [=](float x) { return clipped(x, a, b); });
    case Function::LeakyRelu: return update(values, [=](float x) { return x < 0 ? a * x : x; });
    case Function::HardSigmoid: return update(values, [=](float x) { return clipped(a * x + b, 0, 1); });
    case Function::HardSwish: return update(values, [](float x) { return x * clipped(x / 6 + 0.5F, 0, 1); });
    case Function::Swish: return update(values, [=](float x) { return x * sigmoid_of(a * x); });
    case Function::Gelu:
      return update(values, [](float x) { return 0.5F * x * (1 + erff(x * 0.70710678F)); });
    case Function::GeluTanh:
      // (1 + tanh(u)) / 2 is the sigmoid of 2u.
      return update(values,
                    [](float x) { return x * sigmoid_of(1.59576912F * (x + 0.044715F * x * x * x)); });
    default: return;
  }
}

template <int V>
FERRULE_PORTABLE void apply(const Operation& op, Pack<float, V>& values) {
  const float a = op.alpha;
  switch (op.function) {
    case Function::Scale: return update(values, [=](float x) { return a * x; });
    case Function::Abs: return update(values, [](float x) { return fabsf(x); });
    case Function::Neg: return update(values, [](float x) { return -x; });
    case Function::Sign: return update(values, [](float x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case Function::Floor: return update(values, [](float x) { return floorf(x); });
    case Function::Ceil: return update(values, [](float x) { return ceilf(x); });
    case Function::Round: return update(values, [](float x) { return rintf(x); });
    case Function::Sqrt: return update(values, [](float x) { return sqrtf(x); });
    case Function::Reciprocal: return update(values, [](float x) { return 1 / x; });
    case Function::Exp: return update(values, [](float x) { return expf(x); });
    case Function::Log: return update(values, [](float x) { return logf(x); });
    case Function::Sin: return update(values, [](float x) { return sinf(x); });
    case Function::Cos: return update(values, [](float x) { return cosf(x); });
    case Function::Erf: return update(values, [](float x) { return erff(x); });
    case Function::Softplus:
      return update(values, [](float x) { return larger(x, 0.0F) + log1pf(expf(-fabsf(x))); });
    case Function::Elu: return update(values, [=](float x) { return x < 0 ? a * expm1f(x) : x; });
    case Function::IsNaN: return update(values, [](float x) { return isnan(x); });
    default: return activate(op, values);
  }
}

/// Integers wrap.
FERRULE_PORTABLE std::uint64_t wrapping(std::int64_t x) { return static_cast<std::uint64_t>(x); }
FERRULE_PORTABLE float wrapping(float x) { return x; }

template <int V>
FERRULE_PORTABLE void apply(const Operation& op, Pack<std::int64_t, V>& values) {
  using I = std::int64_t;
  switch (op.function) {
    case Function::Abs: return update(values, [](I x) { return x < 0 ? 0 - wrapping(x) : wrapping(x); });
    case Function::Neg: return update(values, [](I x) { return 0 - wrapping(x); });
    case Function::Not: return update(values, [](I x) { return x == 0; });
    case Function::Sign: return update(values, [](I x) { return x > 0 ? 1 : x < 0 ? -1 : 0; });
    default: return;
  }
}

FERRULE_PORTABLE float quotient(float x, float y) { return x / y; }
/// As on the CPU, a division by zero gives zero.
FERRULE_PORTABLE std::int64_t quotient(std::int64_t x, std::int64_t y) {
  return y == 0 ? 0 : y == -1 ? static_cast<std::int64_t>(0 - wrapping(x)) : x / y;
}

template <typename C, int V>
FERRULE_PORTABLE void apply(const Operation& op, Pack<C, V>& values, const Pack<C, V>& operand) {
  const Pack<C, V> second = op.is_reversed ? values : operand;
  if (op.is_reversed) values = operand;
  const float a = op.alpha;
  switch (op.function) {
    case Function::Add: return update(values, second, [](C x, C y) { return wrapping(x) + wrapping(y); });
    case Function::Sub: return update(values, second, [](C x, C y) { return wrapping(x) - wrapping(y); });
    case Function::Mul: return update(values, second, [](C x, C y) { return wrapping(x) * wrapping(y); });
    case Function::Div: return update(values, second, [](C x, C y) { return quotient(x, y); });
    case Function::Max: return update(values, second, [](C x, C y) { return larger(x, y); });
    case Function::Min: return update(values, second, [](C x, C y) { return smaller(x, y); });
    case Function::Equal: return update(values, second, [](C x, C y) { return x == y; });
    case Function::Less: return update(values, second, [](C x, C y) { return x < y; });
    case Function::LessOrEqual: return update(values, second, [](C x, C y) { return x <= y; });
    case Function::Greater: return update(values, second, [](C x, C y) { return x > y; });
    case Function::GreaterOrEqual: return update(values, second, [](C x, C y) { return x >= y; });
    case Function::Xor: return update(values, second, [](C x, C y) { return x != y; });
    default: break;
  }
  if constexpr (std::is_same_v<C, float>) {
    if (op.function == Function::Pow)
      update(values, second, [](C x, C y) { return y == 2 ? x * x : powf(x, y); });
    if (op.function == Function::PRelu) update(values, second, [](C x, C y) { return x < 0 ? x * y : x; });
    if (op.function == Function::DivideByRoot)
      update(values, second, [=](C x, C y) { return x / sqrtf(y + a); });
  }
}

}  // namespace ferrule::detail::cuda
