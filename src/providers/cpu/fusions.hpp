// The fusions that only the CPU has. Each stands beside its kernel.
#pragma once

#include "passes/pass.hpp"

namespace ferrule::detail::cpu {

/// Joins a depthwise convolution with the pointwise ones around it, where the images between them are large.
std::shared_ptr<const Pass> fuse_depthwise_blocks();
/// Joins float32 elementwise nodes, each of which is the only reader of the one before.
std::shared_ptr<const Pass> fuse_chains();

}  // namespace ferrule::detail::cpu
