// The WebGPU provider's kernels, by family.
#pragma once

#include "providers/webgpu/plan.hpp"

namespace ferrule::detail::webgpu {

void add_elementwise_kernels(Kernels& kernels);
void add_matmul_kernels(Kernels& kernels);
void add_movement_kernels(Kernels& kernels);
void add_row_kernels(Kernels& kernels);
void add_window_kernels(Kernels& kernels);

/// Accepts nodes whose first input is float32.
inline KernelCheck floats() { return input_types({DataType::Float32}); }

}  // namespace ferrule::detail::webgpu
