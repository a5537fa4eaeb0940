#include "passes/pipelines.hpp"

namespace ferrule::detail {

const PassList& simplification_passes() {
  static const PassList kPasses = {remove_dead_nodes(), fold_constants(), merge_common_subexpressions(),
                                   simplify_movement(), remove_dead_nodes()};
  return kPasses;
}

const PassList& fusion_passes() {
  static const PassList kPasses = {gather_before_widening(),
                                   widen_weights(),
                                   fuse_activations(),
                                   fuse_normalizations(),
                                   fuse_attention(),
                                   use_channels_last(),
                                   merge_common_subexpressions(),
                                   simplify_movement(),
                                   fuse_epilogues(),
                                   transposes_to_views(),
                                   pack_attention(),
                                   lift_views_over_linear(),
                                   fuse_epilogues(),
                                   remove_dead_nodes()};
  return kPasses;
}

PassList gpu_passes(GpuLimits limits) {
  PassList passes = fusion_passes();
  passes.insert(passes.end(),
                {merge_attention_projections(limits), fuse_operation_chains(limits), remove_dead_nodes()});
  return passes;
}

}  // namespace ferrule::detail
