#include "runtime/region_kernel.hpp"

#include <algorithm>

#include "runtime/region_check.hpp"

namespace ferrule::detail {
namespace {

bool fits(const Value& value, const TypeInfo& type) {
  if (type.kind != ValueKind::Tensor || type.dtype == DataType::Undefined) return true;
  if (!value.is_tensor() || value.tensor().dtype() != type.dtype) return false;
  return !type.dims || std::ranges::equal(*type.dims, value.tensor().shape(), may_equal);
}

class RegionKernel final : public Kernel {
 public:
  RegionKernel(std::unique_ptr<Kernel> kernel, std::unique_ptr<Graph> graph, const WeightResolver& weights,
               bool is_loaded)
      : kernel_(std::move(kernel)), check_(std::move(graph), weights), is_loaded_(is_loaded) {}

  std::string name() const override {
    const std::string own = kernel_->name();
    return !own.empty() ? own : is_loaded_ ? "engine" : "region";
  }
  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    check_.check_shapes(context.input_values());
    try {
      kernel_->run(context);
      check_outputs(context);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::ProviderFailure) check_.check_contents(context.input_values());
      throw;
    }
  }

 private:
  static void check_outputs(const KernelContext& context) {
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const Value& value = *context.output_values()[i];
      const Edge& edge = *context.node().outputs[i];
      if (fits(value, edge.type)) continue;
      fail(ErrorCode::ProviderFailure, "it gave {} for {}, which must be {}",
           value.is_tensor() ? to_string(value.tensor()) : std::string(to_string(value.kind())),
           quote(edge.name), edge.type);
    }
  }

  std::unique_ptr<Kernel> kernel_;
  RegionCheck check_;
  bool is_loaded_;
};

}  // namespace

BuiltRegion build_region(Node& node, const ProviderSet& providers, const WeightResolver& weights) {
  const RegionProvider& provider = *as_region_provider(providers.get(node.provider.value()));
  std::unique_ptr<Graph> graph = std::move(node.subgraphs.front().graph);
  node.subgraphs.clear();
  const Region region{*graph, weights};
  const bool is_loaded = is_engine(*graph->nodes().front());
  BuiltRegion built{is_loaded ? CompiledRegion{provider.load_engine(region)} : provider.compile(region)};
  built.is_handed_over = built.handed_over.size() >= graph->nodes().size();
  built.kernel =
      std::make_unique<RegionKernel>(std::move(built.kernel), std::move(graph), weights, is_loaded);
  return built;
}

void report_handovers(const BuiltRegion& region, StepInfo& step, std::span<NodePlacement> placement) {
  if (region.handed_over.empty()) return;
  for (NodePlacement& node : placement) {
    const auto handover = region.handed_over.find(node.node);
    if (handover == region.handed_over.end() || node.provider != step.provider) continue;
    node.declined.emplace(node.provider, handover->second.reason);
    node.provider = handover->second.provider;
  }
  if (!region.is_handed_over) return;
  step.provider = region.handed_over.begin()->second.provider;
  step.device = {};
}

}  // namespace ferrule::detail
