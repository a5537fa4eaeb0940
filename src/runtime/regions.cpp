#include "runtime/regions.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ops/infer.hpp"
#include "runtime/region_graph.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail {
namespace {

using Nodes = std::vector<Node*>;

/// Sorts a graph so that each region provider's nodes come in long runs. A run of a sorted order is convex,
/// and no merging of such runs makes a cycle.
///
/// The nodes that stay by themselves go first whenever any is ready, which lets the next run grow as far as
/// it can. With one region provider, that gives the fewest regions possible.
class Partitioner {
 public:
  Partitioner(const Graph& graph, const ProviderSet& providers)
      : providers_(providers), waiting_(graph.node_id_limit()) {
    for (Node* node : graph.nodes()) {
      waiting_[node->id] = std::ranges::count_if(
          node->inputs, [](const Edge* input) { return input != nullptr && input->producer != nullptr; });
      if (waiting_[node->id] == 0) enqueue(node);
    }
  }

  std::vector<Nodes> run() && {
    std::vector<Nodes> regions;
    while (true) {
      for (Node* node : drain(single_)) {
        if (is_engine(*node) && has_region_provider(*node)) regions.push_back({node});
      }
      const auto next = std::ranges::find_if(ready_, [](const auto& entry) { return !entry.second.empty(); });
      if (next == ready_.end()) return regions;
      regions.push_back(drain(next->second));
    }
  }

 private:
  bool has_region_provider(const Node& node) const {
    return node.provider && as_region_provider(providers_.get(*node.provider)) != nullptr;
  }

  void enqueue(Node* node) {
    (has_region_provider(*node) && !is_engine(*node) ? ready_[node->provider.value()] : single_)
        .push_back(node);
  }

  /// Takes the queue's nodes, and those that join it meanwhile.
  Nodes drain(Nodes& queue) {
    for (std::size_t next = 0; next < queue.size();) {
      const Node& node = *queue[next++];
      for (const Edge* output : node.outputs) {
        if (output == nullptr) continue;
        for (const Use& use : output->uses) {
          if (--waiting_[use.node->id] == 0) enqueue(use.node);
        }
      }
    }
    return std::exchange(queue, {});
  }

  const ProviderSet& providers_;
  /// By node id, the inputs whose producers have not been taken yet.
  std::vector<std::ptrdiff_t> waiting_;
  std::map<ProviderId, Nodes> ready_;
  Nodes single_;
};

/// An engine can be as large as a model, so its attributes move.
RegionGraph take_region(const Graph& graph, const Nodes& nodes) {
  Attributes attributes = std::exchange(nodes.front()->attributes, {});
  RegionGraph region = copy_region(graph, nodes);
  region.graph->nodes().front()->attributes = std::move(attributes);
  return region;
}

void merge(Graph& graph, const Nodes& nodes, std::string name) {
  RegionGraph region = take_region(graph, nodes);
  for (Node* node : nodes) Graph::remove_node(node);
  Node& merged = *graph.add_node({.op_type = "Region",
                                  .inputs = std::move(region.inputs),
                                  .domain = std::string(kFerruleDomain),
                                  .name = std::move(name)},
                                 std::move(region.outputs));
  merged.provider = nodes.front()->provider;
  merged.device = nodes.front()->device;
  region.graph->for_each_node([&](const Node& node) {
    merged.origins.insert(merged.origins.end(), node.origins.begin(), node.origins.end());
  });
  merged.subgraphs.push_back({"body", std::move(region.graph)});
}

void merge_regions(Graph& graph, const ProviderSet& providers, std::size_t& count) {
  if (first_fault(graph) != nullptr) return;
  std::vector<Nodes> regions = Partitioner(graph, providers).run();
  // The model's own order keeps lifetimes short.
  std::vector<std::size_t> position(graph.node_id_limit());
  for (std::size_t next = 0; const Node* node : graph.sorted_nodes()) position[node->id] = next++;
  for (Nodes& nodes : regions) {
    std::ranges::sort(nodes, {}, [&](const Node* node) { return position[node->id]; });
    merge(graph, nodes, fmt::format("region_{}", count++));
  }
  for (Edge* edge : graph.edges()) {
    if (!edge->is_used() && !edge->is_input && edge->producer == nullptr) Graph::remove_edge(edge);
  }
  for (const Node* node : graph.nodes()) {
    if (is_region(*node)) continue;
    for (const Subgraph& subgraph : node->subgraphs) merge_regions(*subgraph.graph, providers, count);
  }
}

}  // namespace

void merge_regions(Graph& graph, const ProviderSet& providers) {
  const auto takes_regions = [&](ProviderId id) { return as_region_provider(providers.get(id)) != nullptr; };
  std::size_t count = 0;
  if (std::ranges::any_of(providers.priority(), takes_regions)) merge_regions(graph, providers, count);
}

}  // namespace ferrule::detail
