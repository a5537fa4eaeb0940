// Kernels that drive the executor and compute nothing themselves.
#pragma once

#include <memory>

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail {

void add_control_flow_kernels(KernelRegistry& registry);

/// Copies a value of this kind, for an output that no other step writes.
std::unique_ptr<Kernel> make_copy_kernel(ValueKind kind);

}  // namespace ferrule::detail
