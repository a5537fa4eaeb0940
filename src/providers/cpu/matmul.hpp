// What the kernels of MatMul and Gemm share.
#pragma once

#include <memory>

#include "providers/cpu/strided_loop.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// All but the last two sizes.
Shape batch_of(const Shape& shape);

/// For each product in a broadcast batch, the index of its left and right matrix.
StridedLoop matrix_pairs(const Shape& a, const Shape& b);

/// The kernel for float64 and the integers of 32 and 64 bits.
std::unique_ptr<Kernel> make_plain_matmul(KernelSetup& setup);

}  // namespace ferrule::detail::cpu
