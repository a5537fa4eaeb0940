// The fusions that only the CPU has. Each stands beside its kernel.
#pragma once

#include "passes/pass.hpp"
#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cpu {

/// Makes a Linear of a product with float16 weights that are widened for it. It must run before those are
/// folded.
std::shared_ptr<const Pass> keep_half_weights();

/// Joins a depthwise convolution with the pointwise ones around it, where the images between them are large.
std::shared_ptr<const Pass> fuse_depthwise_blocks();
void add_depthwise_block_kernel(KernelRegistry& registry, const Microkernels& simd);

/// Lets a pointwise convolution read the parts of a Concat where they are.
std::shared_ptr<const Pass> fuse_concatenations();
void add_concat_conv_kernel(KernelRegistry& registry, const Microkernels& simd);

/// Joins float32 elementwise nodes, each of which is the only reader of the one before.
std::shared_ptr<const Pass> fuse_chains();
void add_chain_kernel(KernelRegistry& registry, const Microkernels& simd);

}  // namespace ferrule::detail::cpu
