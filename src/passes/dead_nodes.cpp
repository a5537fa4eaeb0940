#include <algorithm>
#include <ranges>

#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

bool has_used_output(const Node& node) {
  return std::ranges::any_of(node.outputs,
                             [](const Edge* output) { return output != nullptr && output->is_used(); });
}

/// Drops the captured values that no subgraph reads.
void prune_captures(Node& node) {
  for (std::size_t from_end = node.captures; from_end > 0; --from_end) {
    const auto inner = [&](const Subgraph& subgraph) { return subgraph.graph->inputs().size() - from_end; };
    const auto is_read = [&](const Subgraph& subgraph) {
      return subgraph.graph->inputs()[inner(subgraph)]->is_used();
    };
    if (std::ranges::any_of(node.subgraphs, is_read)) continue;
    for (const Subgraph& subgraph : node.subgraphs) subgraph.graph->remove_input(inner(subgraph));
    Graph::erase_input(&node, node.inputs.size() - from_end);
    --node.captures;
  }
}

void remove_dead(Graph& graph) {
  const std::vector<Node*> order = graph.sorted_nodes();
  for (Node* node : std::views::reverse(order)) {
    if (!has_used_output(*node)) {
      Graph::remove_node(node);
      continue;
    }
    for (const Subgraph& subgraph : node->subgraphs) remove_dead(*subgraph.graph);
    prune_captures(*node);
  }
  for (Edge* edge : graph.edges()) {
    if (!edge->is_used() && !edge->is_input && edge->producer == nullptr) Graph::remove_edge(edge);
  }
}

class RemoveDeadNodes final : public Pass {
 public:
  std::string_view name() const override { return "remove_dead_nodes"; }
  void run(Graph& graph, const PassContext& /*context*/) const override { remove_dead(graph); }

  std::vector<std::string> postconditions(const Graph& graph) const override {
    std::vector<std::string> problems = Pass::postconditions(graph);
    for (const Node* node : graph.nodes()) {
      if (!has_used_output(*node)) problems.push_back(describe(*node) + " is dead");
    }
    return problems;
  }
};

}  // namespace

std::shared_ptr<const Pass> remove_dead_nodes() { return std::make_shared<RemoveDeadNodes>(); }

}  // namespace ferrule::detail
