#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail {

/// Adds Loop, Scan and SequenceMap.
void add_loop_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail
