#pragma once

#include <span>

#include "ferrule/report.hpp"
#include "runtime/provider_set.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail {

struct BuiltRegion : CompiledRegion {
  /// Whether the provider passed every node on.
  bool is_handed_over = false;
};

/// Has the provider compile the node's region, or load its engine, and takes the region's graph from the
/// node.
///
/// The kernel stands between the provider's and the executor. It refuses inputs whose shapes do not suit the
/// region's operators, and takes results that contradict their inferred types for the provider's failure.
BuiltRegion build_region(Node& node, const ProviderSet& providers, const WeightResolver& weights);

/// Takes the credit for the nodes that it passed on from the provider of the region's step.
void report_handovers(const BuiltRegion& region, StepInfo& step, std::span<NodePlacement> placement);

}  // namespace ferrule::detail
