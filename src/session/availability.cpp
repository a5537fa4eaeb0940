// What the providers can do on this machine, asked without a model.
#include "base/text.hpp"
#include "ferrule/report.hpp"
#include "ir/custom_table.hpp"
#include "ops/infer.hpp"
#include "runtime/region_provider.hpp"
#include "session/builtin_providers.hpp"
#include "session/choices.hpp"
#include "session/modules.hpp"
#include "session/node_info.hpp"
#include "session/selection.hpp"

namespace ferrule {
namespace detail {
namespace {

ProviderStatus status_of(const ProviderChoice& choice, DeviceId device, const Options& options) {
  try {
    const std::shared_ptr<const Provider> provider = start_provider(choice, options);
    return {.name = choice.name,
            .device = provider->device(),
            .available = true,
            .hardware = provider->hardware()};
  } catch (const Error& error) {
    return {.name = choice.name, .device = device, .reason = error.what()};
  }
}

/// The first GPU provider with kernels of Ferrule's own that has one for the operator.
std::optional<std::string_view> gpu_for(std::string_view op_type) {
  for (const std::string_view name : {"cuda", "webgpu"}) {
    try {
      const ProviderModule& module = load_module(find_builtin_provider(name)->module);
      if (module.has_operator != nullptr && module.has_operator(op_type)) return name;
    } catch (const Error&) {
      // A module that does not load has no kernels; `providers` tells why.
    }
  }
  return std::nullopt;
}

/// The node in a graph of its own, as a session with these options would understand it.
const Node& add_inferred_node(Graph& graph, const NodeInfo& info, const Options& options) {
  Node& node = add_node(graph, info);
  const CustomTable custom(options.custom_operators);
  if (const auto* op = custom.lookup(node.op_type, node.domain, node.opset)) mark_custom(node, *op);
  infer_node(node, graph, WeightResolver());
  if (node.fault) fail(ErrorCode::InvalidArgument, "{}", node.fault->what());
  return node;
}

Support ask(const Provider& provider, const Graph& graph, const Node& node) {
  const RegionProvider* regions = as_region_provider(provider);
  if (regions == nullptr) return provider.supports(node);
  if (node.custom) return {"custom operators run on the CPU"};
  return regions->survey({graph, WeightResolver()})[node.id];
}

}  // namespace
}  // namespace detail

std::vector<ProviderCandidate> ProviderRegistry::candidates_for(const NodeInfo& node,
                                                                const Options& options) const {
  detail::Graph graph;
  const detail::Node& inferred = detail::add_inferred_node(graph, node, options);
  if (priority().empty()) return {};
  Options in_order = options;
  in_order.registry = *this;
  in_order.providers = default_providers();
  in_order.placement = ByPriority{};
  const detail::ProviderSet started = detail::start_providers(in_order).providers;
  std::vector<ProviderCandidate> candidates;
  for (const ProviderId id : started.priority()) {
    const detail::Provider& provider = started.get(id);
    const detail::Support support = detail::ask(provider, graph, inferred);
    if (support.is_supported())
      candidates.push_back({find(provider.name()).value(), detail::to_node_support(support)});
  }
  return candidates;
}

std::vector<ProviderCandidate> ProviderRegistry::candidates_for(const NodeInfo& node) const {
  return candidates_for(node, {});
}

std::vector<ProviderStatus> providers(const Options& options) {
  const std::vector<ProviderChoice> selected = detail::selected_providers(options);
  std::vector<ProviderStatus> all;
  for (ProviderId id = 0; id < options.registry.size(); ++id) {
    const ProviderEntry& entry = options.registry.get(id);
    all.push_back(detail::status_of(detail::choice_of(entry), entry.device, options));
  }
  for (const ProviderChoice& choice : selected) {
    if (choice.custom && !options.registry.find(choice.name))
      all.push_back(detail::status_of(choice, choice.custom->device, options));
  }
  return all;
}

bool is_gpu_capable(std::string_view op_type) { return detail::gpu_for(op_type).has_value(); }

std::string decide_placement(std::string_view op_type, std::optional<std::uint64_t> output_bytes,
                             const PlacementPolicy& policy) {
  if (const auto* manual = std::get_if<Manual>(&policy)) {
    const auto listed = manual->providers.find(std::string(op_type));
    return listed != manual->providers.end() ? detail::normalized_name(listed->second) : "cpu";
  }
  const auto* by_size = std::get_if<BySize>(&policy);
  const bool is_small = by_size != nullptr && output_bytes && *output_bytes < by_size->gpu_threshold_bytes;
  if (is_small || std::holds_alternative<CpuOnly>(policy)) return "cpu";
  return std::string(detail::gpu_for(op_type).value_or("cpu"));
}

}  // namespace ferrule
