#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_dropout_kernel(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
