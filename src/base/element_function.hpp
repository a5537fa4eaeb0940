// What a GPU kernel can do to an element. A list of operations takes one value through them in turn.
#pragma once

#include <cstdint>

namespace ferrule::detail {

enum class ElementFunction : std::uint8_t {
  // Of the value alone.
  Identity,
  Scale,
  Abs,
  Neg,
  Not,
  Sign,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Reciprocal,
  Exp,
  Log,
  Sin,
  Cos,
  Erf,
  Tanh,
  Sigmoid,
  Softplus,
  Clip,
  LeakyRelu,
  Elu,
  HardSigmoid,
  HardSwish,
  Swish,
  Gelu,
  GeluTanh,
  IsNaN,
  // Of the value and the next operand.
  Add,
  Sub,
  Mul,
  Div,
  Pow,
  Max,
  Min,
  PRelu,
  DivideByRoot,
  Equal,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  Xor,
  // Of the value and the next two.
  Where,
};

struct ElementOperation {
  ElementFunction function = ElementFunction::Identity;
  /// The value is the second argument, and the operand the first.
  bool is_reversed = false;
  float alpha = 0;
  float beta = 0;
};

}  // namespace ferrule::detail
