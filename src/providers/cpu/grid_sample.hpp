#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_grid_sample_kernel(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
