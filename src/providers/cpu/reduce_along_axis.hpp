#pragma once

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// ArgMax, ArgMin and CumSum, which walk one axis in order.
void add_along_axis_kernels(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
