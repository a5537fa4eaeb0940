#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {

void add_signal_kernels(KernelRegistry& /*registry*/, const Microkernels& /*simd*/) {}

}  // namespace ferrule::detail::cpu
