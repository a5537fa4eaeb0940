// The parts of the detection family.
#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

void add_region_pooling_kernels(KernelRegistry& registry);
void add_non_max_suppression_kernel(KernelRegistry& registry);
void add_image_decoder_kernel(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
