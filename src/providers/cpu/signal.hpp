// The members of the signal family that have a file of their own.
#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_dft_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
