#pragma once

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_matmul_nbits_kernels(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
