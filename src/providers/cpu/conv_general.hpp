// Convolutions in the standard layout, for float32 and float64 and any number of axes.
#pragma once

#include <memory>

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// For Conv and DeformConv.
std::unique_ptr<Kernel> make_column_conv(const Node& node, const Microkernels& simd);

std::unique_ptr<Kernel> make_general_transposed_conv();

/// Col2Im is a transposed convolution without its products.
void add_col2im_kernel(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
