// What Ferrule's FusedConv and Linear do with their sums. Both take (x, weights, bias?, residual?), have
// their channels on the last axis, and give activation(product + bias + residual), or with `residual_last`,
// activation(product + bias) + residual. The residual broadcasts as in Add. FusedConvTranspose takes none.
#pragma once

#include <cstddef>

#include "ir/shape_context.hpp"
#include "ops/elementwise.hpp"

namespace ferrule::detail {

inline constexpr std::size_t kBiasInput = 2;
inline constexpr std::size_t kResidualInput = 3;

struct EpilogueParams {
  Activation activation;
  bool residual_last = false;
};

/// An activation is three attributes: `name`, and that with "_alpha" and "_beta".
Activation activation_attribute(const Attributes& attributes, const std::string& name);
void set_activation_attribute(Attributes& attributes, const std::string& name, const Activation& activation);

EpilogueParams epilogue_params(const Attributes& attributes);
void set_epilogue_params(Attributes& attributes, const EpilogueParams& params);

/// Such as "relu"; empty for none.
std::string_view to_string(const Activation& activation);

/// Checks the bias and the residual, and sets the output's dims from those of the product.
void finish_epilogue_rule(ShapeContext& context, Dims product_dims, Dim channels);

/// What a kernel's name says about its node's epilogue, such as "+bias+residual+relu".
std::string epilogue_suffix(const Node& node);

}  // namespace ferrule::detail
