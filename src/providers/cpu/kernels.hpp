// The CPU's kernels, by family. The files here are named after those of `src/ops`.
#pragma once

#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// Of the products of float32 values with constant matrices. Their sums are float32 in both.
enum class Precision : std::uint8_t { Float32, BFloat16 };

/// Every kernel of the CPU provider. `simd` lives as long as the process.
KernelRegistry make_kernel_registry(const Microkernels& simd, Precision precision = Precision::Float32);

void add_attention_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_cast_kernels(KernelRegistry& registry);
void add_conv_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_detection_kernels(KernelRegistry& registry);
void add_elementwise_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_generator_kernels(KernelRegistry& registry);
void add_indexing_kernels(KernelRegistry& registry);
void add_linear_algebra_kernels(KernelRegistry& registry);
void add_matmul_kernels(KernelRegistry& registry, const Microkernels& simd, Precision precision);
void add_ml_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_movement_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_normalization_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_ordering_kernels(KernelRegistry& registry);
void add_pool_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_quantize_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_random_kernels(KernelRegistry& registry);
void add_recurrent_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_reduce_kernels(KernelRegistry& registry, const Microkernels& simd);
void add_resample_kernels(KernelRegistry& registry);
void add_signal_kernels(KernelRegistry& registry);
void add_text_kernels(KernelRegistry& registry);
void add_view_kernels(KernelRegistry& registry);

}  // namespace ferrule::detail::cpu
