#include "runtime/router.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "ops/infer.hpp"
#include "runtime/provider_fault.hpp"
#include "runtime/region_graph.hpp"

namespace ferrule::detail {
namespace {

/// Any processor that is worth reaching only for large work. OpenVINO runs on the host's by default.
bool is_gpu(const Provider& provider) {
  const DeviceType type = provider.device().type;
  return type != DeviceType::Cpu && type != DeviceType::OpenVino;
}

bool is_untyped(const Edge* edge) {
  return edge != nullptr && edge->type.kind == ValueKind::Tensor && edge->type.dtype == DataType::Undefined;
}

/// Absent if it is unknown, or beyond counting.
std::optional<std::uint64_t> output_bytes(const Node& node) {
  constexpr double kLimit = 0x1p63;
  double bytes = 0;
  for (const Edge* output : node.outputs) {
    if (output == nullptr) continue;
    const std::optional<Shape> shape = output->type.static_shape();
    if (!shape) return std::nullopt;
    bytes +=
        static_cast<double>(shape->element_count()) * static_cast<double>(bit_width(output->type.dtype)) / 8;
  }
  return bytes < kLimit ? std::optional(static_cast<std::uint64_t>(bytes)) : std::nullopt;
}

bool calls_custom_operator(const Node& node) {
  bool found = node.custom != nullptr;
  for (const Subgraph& subgraph : node.subgraphs)
    subgraph.graph->for_each_node([&](const Node& inner) { found |= inner.custom != nullptr; });
  return found;
}

bool can_offer(const Node& node) { return !is_engine(node) && !calls_custom_operator(node); }

/// Calls a provider, and blames it for its errors.
template <typename Call>
auto consult(ProviderId id, const Provider& provider, const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    blame(id, error,
          {error.code(),
           fmt::format("{} could not examine the model: {}", provider.display_name(), error.what())});
  }
}

}  // namespace

const Edge* untyped_input(const Node& node) {
  const auto found = std::ranges::find_if(node.inputs, is_untyped);
  return found != node.inputs.end() ? *found : nullptr;
}

Router::Router(const ProviderSet& providers, PlacementPolicy policy, const WeightResolver& weights)
    : providers_(providers), policy_(std::move(policy)), weights_(weights), order_(providers.priority()) {
  if (std::holds_alternative<BySize>(policy_))
    std::ranges::stable_partition(order_, [&](ProviderId id) { return is_gpu(providers.get(id)); });
}

Route Router::route(const Node& node, const Graph& graph, const Edge* untyped) {
  Route route;
  const auto preferred = preferred_.find(&node);
  const bool is_decided = preferred != preferred_.end() && untyped == nullptr;
  for (const ProviderId id : order_) {
    std::optional<std::string> reason = objection(id, node);
    if (!reason && untyped != nullptr && as_region_provider(providers_.get(id)) == nullptr)
      reason = fmt::format("the type of {} follows from an operator that is not known", quote(untyped->name));
    if (!reason) reason = decline_reason(id, node, graph);
    if (!reason && is_decided && preferred->second.first != id) reason = preferred->second.second;
    if (!reason) {
      route.provider = id;
      break;
    }
    route.declined.emplace_back(id, std::move(*reason));
  }
  return route;
}

std::optional<ProviderId> Router::listed_for(const Node& node) const {
  const auto* manual = std::get_if<Manual>(&policy_);
  if (manual == nullptr) return std::nullopt;
  auto entry = manual->providers.find(qualified_type(node));
  if (entry == manual->providers.end()) entry = manual->providers.find(node.op_type);
  if (entry == manual->providers.end()) return std::nullopt;
  const std::string name = normalized_name(entry->second);
  const auto found =
      std::ranges::find_if(order_, [&](ProviderId id) { return providers_.get(id).name() == name; });
  return found != order_.end() ? std::optional(*found) : std::nullopt;
}

std::optional<std::string> Router::objection(ProviderId id, const Node& node) const {
  const Provider& provider = providers_.get(id);
  if (const std::optional<ProviderId> listed = listed_for(node)) {
    if (listed == id) return std::nullopt;
    return fmt::format("Manual lists {} for {}", qualified_type(node),
                       providers_.get(*listed).display_name());
  }
  const bool asks_all =
      std::holds_alternative<ByPriority>(policy_) || std::holds_alternative<ByCost>(policy_);
  if (provider.name() == "cpu" || asks_all) return std::nullopt;
  if (std::holds_alternative<CpuOnly>(policy_)) return "the placement is CpuOnly";
  // An engine was placed when it was compiled.
  if (is_engine(node)) return std::nullopt;
  const auto* by_size = std::get_if<BySize>(&policy_);
  if (by_size == nullptr) return fmt::format("Manual does not list {} for it", qualified_type(node));
  if (!is_gpu(provider)) return "BySize uses only GPUs and the CPU";
  const std::optional<std::uint64_t> bytes = output_bytes(node);
  if (!bytes || *bytes >= by_size->gpu_threshold_bytes) return std::nullopt;
  return fmt::format("its output of {} bytes is below the threshold of {}", *bytes,
                     by_size->gpu_threshold_bytes);
}

void Router::remember_declines(const Graph& graph) {
  const ProviderId cpu = providers_.host().value();
  graph.for_each_node([&](const Node& node) {
    for (const ProviderId id : order_) {
      if (as_region_provider(providers_.get(id)) != nullptr) continue;
      std::optional<std::string> reason = decline_reason(id, node, graph);
      if (reason && !decline_reason(cpu, node, graph)) declined_[{&node, id}] = std::move(*reason);
    }
  });
}

Support Router::support(ProviderId id, const Node& node, const Graph& graph) {
  if (const auto known = declined_.find({&node, id}); known != declined_.end()) return {known->second};
  const Provider& provider = providers_.get(id);
  const RegionProvider* regional = as_region_provider(provider);
  if (is_engine(node) && !node.custom) {
    if (!node.attributes.get_flag("embed_mode", true))
      return {"its engine is in another file (embed_mode 0), and Ferrule loads only embedded ones"};
    const std::string_view source = node.attributes.get_string("source", "");
    if (regional != nullptr && regional->loads_engines_of(source)) return {};
    return {fmt::format("it cannot load an engine of {}", quote(source))};
  }
  if (regional == nullptr) return consult(id, provider, [&] { return provider.supports(node); });
  if (!can_offer(node)) return {"it cannot call custom operators"};
  return consult(id, provider, [&] { return ask(id, *regional, node, graph); });
}

Support Router::ask(ProviderId id, const RegionProvider& provider, const Node& node, const Graph& graph) {
  const auto survey = [&](std::span<const Node* const> nodes) {
    const RegionGraph region = copy_region(graph, nodes);
    // A graph with a fault never runs, and is reported for that.
    if (first_fault(*region.graph) != nullptr) return std::vector<Support>(nodes.size());
    std::vector<Support> answers = provider.survey({*region.graph, weights_});
    if (answers.size() != nodes.size())
      fail(ErrorCode::Internal, "it gave {} answers for {} nodes", answers.size(), nodes.size());
    return answers;
  };
  if (graph.contains(&node)) {
    Survey& known = surveys_[{&graph, id}];
    if (known.empty()) {
      std::vector<Node*> nodes = graph.sorted_nodes();
      std::erase_if(nodes, [](const Node* other) { return !can_offer(*other); });
      std::vector<Support> answers = survey(nodes);
      known.resize(graph.node_id_limit());
      for (std::size_t i = 0; i < nodes.size(); ++i) known[nodes[i]->id] = std::move(answers[i]);
    }
    if (node.id < known.size()) return known[node.id];
  }
  return survey(std::array{&node}).front();
}

bool Router::infer_unknown_operators(Graph& graph) {
  bool has_learned = false;
  for (Node* node : graph.sorted_nodes()) {
    if (has_learned) infer_node(*node, graph, weights_);
    for (const Subgraph& subgraph : node->subgraphs) {
      if (!infer_unknown_operators(*subgraph.graph)) continue;
      infer_node(*node, graph, weights_);
      has_learned = true;
    }
    const bool needs_types = node->op == nullptr && std::ranges::any_of(node->outputs, is_untyped);
    if (needs_types && can_offer(*node) && untyped_input(*node) == nullptr)
      has_learned |= ask_for_types(*node, graph);
  }
  return has_learned;
}

// Only ranks are kept: in the body of a loop, a size need not hold for the next iteration.
bool Router::ask_for_types(Node& node, Graph& graph) {
  for (const ProviderId id : order_) {
    const RegionProvider* provider = as_region_provider(providers_.get(id));
    if (provider == nullptr || objection(id, node)) continue;
    const RegionGraph region = copy_region(graph, std::array{&node});
    const auto types = consult(id, *provider, [&] { return provider->infer({*region.graph, weights_}); });
    if (!types || types->size() != region.outputs.size()) continue;
    for (std::size_t i = 0; i < types->size(); ++i) {
      TypeInfo& type = region.outputs[i]->type = (*types)[i];
      type.contents.reset();
      if (type.dims && type.dims->size() > kMaxRank) type.dims.reset();
      if (type.dims) std::ranges::generate(*type.dims, [&] { return graph.symbols()->new_symbol(); });
    }
    return true;
  }
  return false;
}

}  // namespace ferrule::detail
