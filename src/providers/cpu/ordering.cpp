#include "providers/cpu/ordering.hpp"

#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {

void add_ordering_kernels(KernelRegistry& registry) {
  add_top_k_kernel(registry);
  add_unique_kernel(registry);
}

}  // namespace ferrule::detail::cpu
