#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// LRN, which pools squares across the channels, in both layouts.
void add_lrn_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
