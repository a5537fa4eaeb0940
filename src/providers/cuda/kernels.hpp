// The CUDA provider's kernels, by family.
#pragma once

#include "providers/cuda/plan.hpp"

namespace ferrule::detail::cuda {

void add_attention_kernels(Kernels& kernels);
void add_conv_kernels(Kernels& kernels);
void add_elementwise_kernels(Kernels& kernels);
void add_matmul_kernels(Kernels& kernels);
void add_movement_kernels(Kernels& kernels);
void add_normalization_kernels(Kernels& kernels);
void add_reduce_kernels(Kernels& kernels);
void add_resize_kernels(Kernels& kernels);

}  // namespace ferrule::detail::cuda
