#include "session/load.hpp"

#include "ops/infer.hpp"
#include "ops/operators.hpp"
#include "passes/pipelines.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/evaluator.hpp"
#include "runtime/lowering.hpp"
#include "runtime/placement.hpp"
#include "runtime/regions.hpp"
#include "session/by_cost.hpp"
#include "session/signature.hpp"

namespace ferrule::detail {
namespace {

void with_pass_context(const Model& model, const Options& options, const ProviderSet& providers,
                       FunctionRef<void(PassContext)> body) {
  // The CPU's options count only if the CPU was selected and started with them. Folding is never rounded.
  CpuOptions cpu_options;
  std::vector<DeviceId> targets;
  for (const ProviderId id : providers.priority()) {
    targets.push_back(providers.get(id).device());
    if (providers.get(id).name() == "cpu") cpu_options.max_isa = options.cpu.max_isa;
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

/// A misspelt operator would leave its nodes on the CPU without a word.
void check_listed_operators(const Graph& graph, const PlacementPolicy& policy) {
  const auto* manual = std::get_if<Manual>(&policy);
  if (manual == nullptr) return;
  std::map<std::string, std::string> unknown = manual->providers;
  graph.for_each_node([&](const Node& node) {
    unknown.erase(node.op_type);
    unknown.erase(qualified_type(node));
  });
  for (const auto& [op_type, provider] : unknown) {
    const auto is_in = [&type = op_type](std::string_view domain) {
      return builtin_operators().earliest_since_version(type, domain).has_value();
    };
    if (is_in("") || is_in(kMlDomain)) continue;
    fail(ErrorCode::InvalidArgument,
         "Manual lists {}, which is neither a standard operator nor one of the model's. Spell it as ONNX "
         "does, "
         "such as 'MatMul'.",
         quote(op_type));
  }
}

void simplify(Model& model, const Options& options, Router& router) {
  declare_inputs(model, options.dimension_overrides);
  with_pass_context(model, options, router.providers(), [&](const PassContext& context) {
    const auto settle = [&] {
      router.forget_answers();
      if (options.optimize) return run_passes(*model.graph, simplification_passes(), context);
      infer_shapes(*model.graph, *model.weights);
    };
    settle();
    if (router.infer_unknown_operators(*model.graph)) settle();
    if (lower_declined_nodes(*model.graph, router, *model.weights)) settle();
  });
}

}  // namespace

void simplify_model(Model& model, const Options& options, const ProviderSet& providers) {
  Router router(providers, options.placement, *model.weights);
  simplify(model, options, router);
}

Placement place_model(Model& model, const Options& options, const ProviderSet& providers) {
  check_listed_operators(*model.graph, options.placement);
  Router router(providers, options.placement, *model.weights);
  simplify(model, options, router);
  Placement placement{.nodes = {}, .estimate = {.reason = "the placement is not ByCost"}};
  if (const auto* by_cost = std::get_if<ByCost>(&options.placement))
    placement.estimate = apply_by_cost(*by_cost, model, options, router);
  placement.nodes = place_nodes(*model.graph, router);
  require_no_fault(*model.graph, options);
  refine_outputs(model);
  if (options.optimize) {
    with_pass_context(model, options, providers, [&](PassContext context) {
      for (const ProviderId id : providers.priority()) {
        context.provider = id;
        providers.get(id).optimize(*model.graph, context);
      }
    });
  }
  merge_regions(*model.graph, providers);
  return placement;
}

}  // namespace ferrule::detail
