#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ferrule/options.hpp"
#include "runtime/provider_set.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail {

/// Where a node would go.
struct Route {
  /// Absent if none takes it.
  std::optional<ProviderId> provider;
  /// Those that come before it, and why each declined or was passed over.
  std::vector<std::pair<ProviderId, std::string>> declined;
};

/// Applies a placement policy to the providers' answers. A region provider is asked about a graph once, and
/// about nodes that were added since one by one.
class Router {
 public:
  Router(const ProviderSet& providers, PlacementPolicy policy, const WeightResolver& weights);

  const ProviderSet& providers() const { return providers_; }
  const PlacementPolicy& policy() const { return policy_; }

  /// `graph` holds the node, or shares the symbols of the one that does. `untyped` is an input whose type
  /// only a run will show, which rules out the providers that choose a kernel for each node.
  Route route(const Node& node, const Graph& graph, const Edge* untyped = nullptr);
  /// The provider's own answer, whatever the policy.
  Support support(ProviderId id, const Node& node, const Graph& graph);
  std::optional<std::string> decline_reason(ProviderId id, const Node& node, const Graph& graph) {
    return support(id, node, graph).decline_reason;
  }
  /// For `ByCost`: the other providers that accept the node are passed over, for this reason.
  void prefer(const Node& node, ProviderId id, std::string reason) {
    preferred_[&node] = {id, std::move(reason)};
  }
  /// For `ByCost`: what a provider of single nodes declines at the sizes that the graph has now stays
  /// declined, if the CPU takes it.
  void remember_declines(const Graph& graph);
  /// The started provider that `Manual` lists for the node.
  std::optional<ProviderId> listed_for(const Node& node) const;

  /// Asks the region providers for the types of what unknown operators give, and infers what follows. Returns
  /// whether it learned any.
  bool infer_unknown_operators(Graph& graph);

  /// To be called when nodes have changed.
  void forget_answers() { surveys_.clear(); }

 private:
  /// By node id.
  using Survey = std::vector<Support>;

  std::optional<std::string> objection(ProviderId id, const Node& node) const;
  Support ask(ProviderId id, const RegionProvider& provider, const Node& node, const Graph& graph);
  bool ask_for_types(Node& node, Graph& graph);

  const ProviderSet& providers_;
  PlacementPolicy policy_;
  const WeightResolver& weights_;
  /// The order in which providers are considered.
  std::vector<ProviderId> order_;
  std::map<std::pair<const Graph*, ProviderId>, Survey> surveys_;
  std::unordered_map<const Node*, std::pair<ProviderId, std::string>> preferred_;
  std::map<std::pair<const Node*, ProviderId>, std::string> declined_;
};

/// The first input that is a tensor of unknown element type, or null.
const Edge* untyped_input(const Node& node);

}  // namespace ferrule::detail
