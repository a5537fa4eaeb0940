// The passes, and the orders in which they run.
#pragma once

#include "passes/pass.hpp"

namespace ferrule::detail {

/// Before placement. They infer shapes, and leave standard ONNX.
const PassList& simplification_passes();

/// For a provider that has Ferrule's fused operators and works channels last.
const PassList& fusion_passes();

/// The most that one kernel of a GPU provider takes.
struct GpuLimits {
  /// Of a chain.
  std::size_t operands = 0;
  std::size_t operations = 0;
  std::uint64_t tensor_bytes = UINT64_MAX;
};

/// The fusions, and then those that only save launches. At batch 1, a launch on a GPU costs as much as most
/// kernels' work.
PassList gpu_passes(GpuLimits limits);

std::shared_ptr<const Pass> remove_dead_nodes();
/// Infers every node on its way, since each folded value may tell more about the shapes after it.
std::shared_ptr<const Pass> fold_constants();
std::shared_ptr<const Pass> merge_common_subexpressions();
/// Removes nodes that change nothing, and joins or fixes transposes and reshapes.
std::shared_ptr<const Pass> simplify_movement();
/// Turns transposes that move only axes of size 1 into reshapes. That hides them from patterns, so it comes
/// last.
std::shared_ptr<const Pass> transposes_to_views();

/// Looks rows up in a narrow table and widens only those, so that the table stays narrow.
std::shared_ptr<const Pass> gather_before_widening();
/// Folds the casts and dequantizations of weights that simplifying leaves, so that kernels can pack them
/// once.
std::shared_ptr<const Pass> widen_weights();
/// Recognizes GELU, Swish and HardSwish in their parts.
std::shared_ptr<const Pass> fuse_activations();
/// Recognizes layer, RMS and group norm in their parts, and turns batch norm into a product and a sum.
std::shared_ptr<const Pass> fuse_normalizations();
std::shared_ptr<const Pass> fuse_attention();
/// Makes convolutions and pools channels last, and moves the transposes out to the network's ends.
std::shared_ptr<const Pass> use_channels_last();
/// Folds scales, biases, residuals and activations into convolutions and products with a constant matrix.
std::shared_ptr<const Pass> fuse_epilogues();

/// Makes PackedAttention of an attention whose operands are the thirds of one projection.
std::shared_ptr<const Pass> pack_attention();
/// The same for three projections of one input, which become one. It copies their weights, and saves only
/// launches.
std::shared_ptr<const Pass> merge_attention_projections(GpuLimits limits);
/// Joins elementwise nodes, each the only reader of the one before, into ElementwiseChain nodes.
std::shared_ptr<const Pass> fuse_operation_chains(GpuLimits limits);
/// Moves a reshape of a Linear's rows in front of it, so that it no longer hides a residual behind it.
std::shared_ptr<const Pass> lift_views_over_linear();

}  // namespace ferrule::detail
