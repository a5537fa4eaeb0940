#include "runtime/placement.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "ops/infer.hpp"
#include "runtime/shape_nodes.hpp"

namespace ferrule::detail {
namespace {

/// The nodes that no provider took, by the reasons given.
using Refusals = std::map<std::string, std::vector<const Node*>>;

std::string_view naming_of_owner(const Node& engine) {
  const std::string_view source = engine.attributes.get_string("source", "");
  if (source == "OpenVINOExecutionProvider") return " ('openvino')";
  return source == "TensorrtExecutionProvider" ? " ('tensorrt')" : "";
}

std::string advice_for(std::span<const Node* const> nodes, const Router& router) {
  const auto any = [&](const auto& test) {
    return std::ranges::any_of(nodes, [&](const Node* node) { return test(*node); });
  };
  if (const auto engine = std::ranges::find_if(nodes, [](const Node* node) { return is_engine(*node); });
      engine != nodes.end()) {
    return fmt::format("Select the provider that the model was compiled for{}, or load its source instead.",
                       naming_of_owner(**engine));
  }
  std::vector<std::string> names;
  for (const ProviderId id : router.providers().priority())
    names.push_back(fmt::format("\"{}\"", printable(router.providers().get(id).name())));
  const bool has_cpu = std::ranges::count(names, "\"cpu\"") > 0;
  const bool is_free =
      std::holds_alternative<ByPriority>(router.policy()) || std::holds_alternative<ByCost>(router.policy());
  const auto is_known = [](const Node& node) { return node.op != nullptr; };

  std::vector<std::string> lines;
  if (!has_cpu && any(is_known))
    lines.push_back(fmt::format(
        "Select Auto([{}, \"cpu\"]) in a session, or add cpu to --providers, to let the CPU run them.",
        fmt::join(names, ", ")));
  if (!is_free && names.size() > 1)
    lines.emplace_back("With the placement ByPriority, every selected provider is asked for them.");
  const auto is_microsofts = [](const Node& node) { return node.domain == kMicrosoftDomain; };
  if (any(is_microsofts) && std::ranges::count(names, "\"onnxruntime\"") == 0)
    lines.emplace_back(
        "Select the provider onnxruntime too, to let an installed ONNX Runtime run its own operators.");
  if (has_cpu || any(std::not_fn(is_known))) {
    lines.emplace_back(
        "Export the model without them, or supply them with the option custom_operators in Python or C++, "
        "under exactly these names.");
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

[[noreturn]] void throw_unsupported(const Refusals& refusals, const Router& router) {
  constexpr std::size_t kNamesShown = 3;
  std::vector<const Node*> all;
  std::string lines;
  for (const auto& [reasons, nodes] : refusals) {
    all.insert(all.end(), nodes.begin(), nodes.end());
    std::vector<std::string> shown;
    for (const Node* node : nodes | std::views::take(kNamesShown)) shown.push_back(quote(node->name));
    const std::string rest =
        nodes.size() > shown.size() ? fmt::format(" and {} more", nodes.size() - shown.size()) : "";
    lines += fmt::format("  {} ({}{})\n", reasons, fmt::join(shown, ", "), rest);
  }
  fail(ErrorCode::Unsupported, "{} of the model's nodes cannot run:\n{}{}", all.size(), lines,
       advice_for(all, router));
}

class Placer {
 public:
  Placer(const Graph& graph, Router& router) : router_(router), providers_(router.providers()) {
    graph.for_each_node([&](const Node& node) { has_unknown_operator_ |= node.op == nullptr; });
  }

  // Backwards, so that a shape node knows where its readers are.
  void place(const Graph& graph) {
    const std::vector<bool> is_shape_node = find_shape_nodes(graph);
    const std::vector<Node*> nodes = graph.sorted_nodes();
    // Types are missing behind a fault too, where no kernel is ever made.
    const bool lacks_types = has_unknown_operator_ && first_fault(graph) == nullptr;
    for (Node* node : std::views::reverse(nodes)) {
      const Edge* untyped = lacks_types && node->op != nullptr ? untyped_input(*node) : nullptr;
      const std::optional<ProviderId> home =
          is_shape_node[node->id] ? home_of_shapes(*node, graph) : std::nullopt;
      assign(*node, home ? Route{home, {}} : router_.route(*node, graph, untyped));
      for (const Subgraph& subgraph : node->subgraphs) {
        if (takes_regions(node->provider)) {
          subgraph.graph->for_each_node([&](Node& inner) { assign(inner, {node->provider, {}}); });
        } else {
          place(*subgraph.graph);
        }
      }
    }
  }

  std::vector<NodePlacement> report(const Graph& graph) const {
    std::vector<NodePlacement> placements;
    Refusals refusals;
    Refusals consequences;
    graph.for_each_node([&](const Node& node) {
      NodePlacement& placement = placements.emplace_back(NodePlacement{node.name, node.op_type, {}, {}});
      std::vector<std::string> reasons;
      for (const auto& [id, reason] : routes_.at(&node).declined) {
        placement.declined.emplace(providers_.get(id).name(), reason);
        reasons.push_back(fmt::format("{}: {}", providers_.get(id).display_name(), reason));
      }
      if (node.provider) {
        placement.provider = providers_.get(*node.provider).name();
      } else {
        const bool is_consequence = node.op != nullptr && untyped_input(node) != nullptr;
        (is_consequence ? consequences : refusals)[fmt::format("{}", fmt::join(reasons, "; "))].push_back(
            &node);
      }
    });
    if (!refusals.empty()) throw_unsupported(refusals, router_);
    if (!consequences.empty()) throw_unsupported(consequences, router_);
    return placements;
  }

 private:
  bool takes_regions(std::optional<ProviderId> id) const {
    return id && as_region_provider(providers_.get(*id)) != nullptr;
  }

  std::optional<ProviderId> home_of_shapes(const Node& node, const Graph& graph) {
    std::set<ProviderId> readers;
    for (const Edge* output : node.outputs) {
      if (output == nullptr) continue;
      for (const Use& use : output->uses) {
        if (takes_regions(use.node->provider) && !is_engine(*use.node))
          readers.insert(use.node->provider.value());
      }
    }
    for (const ProviderId id : readers) {
      if (router_.listed_for(node).value_or(id) == id && !router_.decline_reason(id, node, graph)) return id;
    }
    const std::optional<ProviderId> host = providers_.host();
    return host && !router_.decline_reason(*host, node, graph) ? host : std::nullopt;
  }

  void assign(Node& node, Route route) {
    node.provider = route.provider;
    if (route.provider) node.device = providers_.get(*route.provider).device();
    for (Edge* output : node.outputs) {
      if (output != nullptr) output->device = node.device;
    }
    routes_[&node] = std::move(route);
  }

  Router& router_;
  const ProviderSet& providers_;
  bool has_unknown_operator_ = false;
  std::unordered_map<const Node*, Route> routes_;
};

}  // namespace

std::vector<NodePlacement> place_nodes(Graph& graph, Router& router) {
  Placer placer(graph, router);
  placer.place(graph);
  return placer.report(graph);
}

}  // namespace ferrule::detail
