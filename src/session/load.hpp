// The way from a model as it was read to a graph that is ready for its kernels.
#pragma once

#include <vector>

#include "ferrule/options.hpp"
#include "ferrule/report.hpp"
#include "ir/model.hpp"
#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// Declares the inputs, infers shapes and, unless the options forbid it, simplifies. Nodes that no provider
/// accepts are lowered. The graph is still standard ONNX afterwards.
void simplify_model(Model& model, const Options& options, const ProviderSet& providers);

struct Placement {
  std::vector<NodePlacement> nodes;
  CostEstimate estimate;
};

/// Simplifies a model as it was read, places its nodes, lets each provider rewrite its own, and merges those
/// of region providers. What is left to do is to make kernels. It is an error if the model cannot run.
Placement place_model(Model& model, const Options& options, const ProviderSet& providers);

}  // namespace ferrule::detail
