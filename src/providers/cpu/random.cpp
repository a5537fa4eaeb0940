#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {

void add_random_kernels(KernelRegistry& /*registry*/) {}

}  // namespace ferrule::detail::cpu
