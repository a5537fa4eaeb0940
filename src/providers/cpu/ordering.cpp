#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {

void add_ordering_kernels(KernelRegistry& /*registry*/, const Microkernels& /*simd*/) {}

}  // namespace ferrule::detail::cpu
