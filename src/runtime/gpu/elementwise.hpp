// Elementwise operators, in terms of a plan's primitives.
#pragma once

#include "runtime/gpu/plan.hpp"

namespace ferrule::detail::gpu {

/// For each of `elementwise_rows`, and for ElementwiseChain.
void write_elementwise(Plan& plan);
/// In inference mode. It takes five operands.
void write_batch_norm(Plan& plan);

}  // namespace ferrule::detail::gpu
