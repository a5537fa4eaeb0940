#include "providers/cpu/detection.hpp"

#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {

void add_detection_kernels(KernelRegistry& registry) {
  add_region_pooling_kernels(registry);
  add_non_max_suppression_kernel(registry);
  add_image_decoder_kernel(registry);
}

}  // namespace ferrule::detail::cpu
