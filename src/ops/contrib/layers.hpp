// The parts of `add_contrib_layers`.
#pragma once

#include <string_view>

#include "ir/operator.hpp"

namespace ferrule::detail {

void add_contrib_normalizations(OperatorTable& table);
void add_contrib_products(OperatorTable& table);

/// Whether FusedConv and FusedGemm may name this operator as their activation.
bool is_fused_activation(std::string_view type);

}  // namespace ferrule::detail
