#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {

void add_text_kernels(KernelRegistry& /*registry*/) {}

}  // namespace ferrule::detail::cpu
