#pragma once

#include "runtime/kernel_registry.hpp"

namespace ferrule::detail {

/// Adds the kernels of sequences and optionals. The items of a container never change, so containers share
/// them, and a tensor is copied only on its way in.
void add_sequence_kernels(KernelRegistry& registry);

/// A value that stays valid after the step that was given `input`.
inline Value retained(const Value& input) { return input.is_tensor() ? input.clone() : input; }

}  // namespace ferrule::detail
