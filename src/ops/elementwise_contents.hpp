// Following the contents of small integer tensors through elementwise operators, so that arithmetic on shapes
// stays visible while a model loads.
#pragma once

#include <array>

#include "ir/shape_context.hpp"

namespace ferrule::detail::contents {

/// One element of each input.
using Operands = std::array<Dim, 3>;

/// Gives an operator's result, or unknown unless that is certainly what its kernel computes.
using Function = Dim (*)(const Operands&);

/// Sets the contents of the output, whose type and dims must be set, if they follow from the inputs'.
void follow(ShapeContext& context, Function function);

Dim add(const Operands& x);
Dim subtract(const Operands& x);
Dim multiply(const Operands& x);
Dim divide(const Operands& x);
Dim remainder(const Operands& x);
Dim negate(const Operands& x);
Dim minimum(const Operands& x);
Dim maximum(const Operands& x);
Dim equal(const Operands& x);
Dim less(const Operands& x);
Dim less_or_equal(const Operands& x);
Dim greater(const Operands& x);
Dim greater_or_equal(const Operands& x);
Dim logical_not(const Operands& x);
Dim where(const Operands& x);

/// What an integer becomes in a tensor of `type`, which has contents. For int32 that is unknown unless it is
/// a constant that fits, since nothing bounds a symbol.
Dim stored_as(DataType type, Dim value);

}  // namespace ferrule::detail::contents
