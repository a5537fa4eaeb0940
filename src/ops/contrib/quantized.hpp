// What the expansions of ONNX Runtime's 8-bit operators share.
#pragma once

#include <cstddef>
#include <string_view>

#include "ir/operator.hpp"
#include "ops/expansion.hpp"

namespace ferrule::detail {

/// The real values of 8-bit ones, which have one scale and one optional zero point.
Term dequantized(const Expansion& e, std::string_view name, Term values, Term scale, Term zero);

/// The same for the input at `index`, which its scale and zero point follow.
Term dequantized_input(Expansion& e, std::string_view name, std::size_t index);

/// Quantizes a result with the scale at `index` and the zero point after it. If that is omitted, the result
/// has the type of `like`.
Term quantized_output(Expansion& e, Term real, std::size_t index, Term like);

/// The operators that multiply by a quantized matrix.
void add_contrib_quantized_products(OperatorTable& table);

}  // namespace ferrule::detail
