#include "runtime/region_kernel.hpp"

#include <algorithm>
#include <mutex>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/infer.hpp"

namespace ferrule::detail {
namespace {

/// Leaves only what shape inference reads, in memory that does not depend on the model's files.
void strip(const Graph& graph, const WeightResolver& weights) {
  const auto is_read = [](const Use& use) {
    return use.node->op != nullptr && use.node->op->reads_value(use.slot);
  };
  for (Edge* edge : graph.edges()) {
    if (!edge->weight) continue;
    if (edge->weight->shape.element_count() <= kMaxContents || std::ranges::any_of(edge->uses, is_read)) {
      edge->weight = Weight::of(weights.keep(*edge->weight));
    } else {
      edge->weight.reset();
    }
  }
  for (Node* node : graph.nodes()) {
    if (node->op == nullptr) node->attributes = {};
    for (const Subgraph& subgraph : node->subgraphs) strip(*subgraph.graph, weights);
  }
}

TypeInfo type_of(const Tensor& tensor) {
  TypeInfo type{.dtype = tensor.dtype(), .dims = to_dims(tensor.shape())};
  if (has_contents(tensor.dtype()) && tensor.element_count() <= kMaxContents)
    type.contents = to_dims(to_int64s(tensor));
  return type;
}

bool fits(const Value& value, const TypeInfo& type) {
  if (type.kind != ValueKind::Tensor || type.dtype == DataType::Undefined) return true;
  if (!value.is_tensor() || value.tensor().dtype() != type.dtype) return false;
  return !type.dims || std::ranges::equal(*type.dims, value.tensor().shape(), may_equal);
}

class RegionKernel final : public Kernel {
 public:
  RegionKernel(std::unique_ptr<Kernel> kernel, std::unique_ptr<Graph> graph, bool is_loaded)
      : kernel_(std::move(kernel)), graph_(std::move(graph)), is_loaded_(is_loaded) {}

  std::string name() const override {
    const std::string own = kernel_->name();
    return !own.empty() ? own : is_loaded_ ? "engine" : "region";
  }
  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    try {
      kernel_->run(context);
      check_outputs(context);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::ProviderFailure) check_inputs(context);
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

  /// Another runtime reports bad shapes like any other failure, and those must not cost it its place.
  void check_inputs(const KernelContext& context) const {
    // Inference writes to the graph, and to the symbols that all regions of a model share.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    for (std::size_t i = 0; i < context.input_count(); ++i) {
      if (context.input_values()[i]->is_tensor()) graph_->inputs()[i]->type = type_of(context.input(i));
    }
    infer_shapes(*graph_, WeightResolver());
    if (const Error* fault = first_fault(*graph_)) throw Error(ErrorCode::InvalidModel, fault->what());
  }

  std::unique_ptr<Kernel> kernel_;
  std::unique_ptr<Graph> graph_;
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
  strip(*graph, weights);
  built.kernel = std::make_unique<RegionKernel>(std::move(built.kernel), std::move(graph), is_loaded);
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
