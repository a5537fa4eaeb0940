#pragma once

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_transformer_kernels(KernelRegistry& registry, const Microkernels& simd);

// The parts of the family that have files of their own.
void add_group_query_kernel(KernelRegistry& registry, const Microkernels& simd);
void add_grouped_matmul_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_linear_attention_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
