#include "session/load.hpp"

#include "ops/infer.hpp"
#include "passes/pipelines.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/evaluator.hpp"
#include "runtime/lowering.hpp"
#include "runtime/placement.hpp"
#include "session/signature.hpp"

namespace ferrule::detail {
namespace {

void with_pass_context(const Model& model, const Options& options, const ProviderSet& providers,
                       FunctionRef<void(PassContext)> body) {
  // The CPU's options count only if the CPU was selected and started with them.
  CpuOptions cpu_options;
  std::vector<DeviceId> targets;
  for (const ProviderId id : providers.priority()) {
    targets.push_back(providers.get(id).device());
    if (providers.get(id).name() == "cpu") cpu_options = options.cpu;
  }
  const ProviderEvaluator evaluator(cpu::make_provider(cpu_options), *model.weights);
  body({.weights = *model.weights, .evaluator = evaluator, .targets = targets});
}

void require_no_fault(const Graph& graph, const Options& options) {
  for (const Node* node : graph.sorted_nodes()) {
    if (!node->fault) continue;
    std::string_view advice = "No input can make this node run. Check how the model was exported.";
    if (!options.dimension_overrides.empty())
      advice = "Check that the sizes in dimension_overrides suit the model.";
    if (node->custom)
      advice =
          "Check that the custom operator suits this node, and that its shape rule allows for open sizes.";
    fail(node->fault->code(), "{}.\n{}", node->fault->what(), advice);
  }
}

}  // namespace

void simplify_model(Model& model, const Options& options, const ProviderSet& providers) {
  declare_inputs(model, options.dimension_overrides);
  with_pass_context(model, options, providers, [&](const PassContext& context) {
    const auto simplify = [&] {
      if (options.optimize) return run_passes(*model.graph, simplification_passes(), context);
      infer_shapes(*model.graph, *model.weights);
    };
    simplify();
    if (lower_declined_nodes(*model.graph, providers, *model.weights)) simplify();
  });
}

std::vector<NodePlacement> assign_model(Model& model, const Options& options, const ProviderSet& providers) {
  std::vector<NodePlacement> placement = place_nodes(*model.graph, providers);
  require_no_fault(*model.graph, options);
  refine_outputs(model);
  if (!options.optimize) return placement;
  with_pass_context(model, options, providers, [&](PassContext context) {
    for (const ProviderId id : providers.priority()) {
      context.provider = id;
      providers.get(id).optimize(*model.graph, context);
    }
  });
  return placement;
}

}  // namespace ferrule::detail
