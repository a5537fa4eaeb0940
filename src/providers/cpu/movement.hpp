// The members of the movement family that have files of their own.
#pragma once

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_pad_kernels(KernelRegistry& registry);
void add_transpose_kernels(KernelRegistry& registry, const Microkernels& simd);

/// The value of an input, or null if it is omitted.
inline const Tensor* optional_input(const KernelContext& context, std::size_t index) {
  return context.has_input(index) ? &context.input(index) : nullptr;
}

}  // namespace ferrule::detail::cpu
