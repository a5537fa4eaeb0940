#include "runtime/region_graph.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/region_provider.hpp"

namespace ferrule::detail {
namespace {

/// Copies nodes into another graph, and each edge when it is first met.
class Copier {
 public:
  explicit Copier(Graph& target) : target_(target) {}

  bool has(const Edge* edge) const { return copies_.contains(edge); }

  Edge* copy(const Edge* edge) {
    if (edge == nullptr) return nullptr;
    Edge*& copied = copies_[edge];
    if (copied != nullptr) return copied;
    copied = target_.add_edge(edge->name);
    copied->type = edge->type;
    if (edge->is_constant()) copied->weight = edge->weight;
    return copied;
  }

  void copy(const Node& node) {
    NodeSpec spec = spec_of(node);
    std::vector<Edge*> outputs = node.outputs;
    for (Edge*& input : spec.inputs) input = copy(input);
    for (Edge*& output : outputs) output = copy(output);
    Node& copied = *target_.add_node(std::move(spec), std::move(outputs));
    copied.op = node.op;
    copied.fault = node.fault;
    copied.captures = node.captures;
    copied.origins = node.origins;
    for (const Subgraph& subgraph : node.subgraphs)
      copied.subgraphs.push_back({subgraph.attribute, copy_graph(*subgraph.graph, target_.symbols())});
  }

 private:
  Graph& target_;
  std::unordered_map<const Edge*, Edge*> copies_;
};

/// The first holder of a name keeps it.
template <typename Part>
void make_names_unique(const std::vector<Part*>& parts) {
  std::unordered_set<std::string> taken = {""};
  std::vector<Part*> clashing;
  for (Part* part : parts) {
    if (!taken.insert(part->name).second) clashing.push_back(part);
  }
  for (Part* part : clashing) {
    part->name += fmt::format("#{}", part->id);
    while (!taken.insert(part->name).second) part->name += '#';
  }
}

}  // namespace

std::unique_ptr<Graph> copy_graph(const Graph& graph, std::shared_ptr<SymbolTable> symbols) {
  auto result = std::make_unique<Graph>(std::move(symbols));
  Copier copier(*result);
  for (const Edge* input : graph.inputs()) result->add_input(copier.copy(input));
  for (const Node* node : graph.sorted_nodes()) copier.copy(*node);
  for (const Edge* output : graph.outputs()) result->add_output(copier.copy(output));
  return result;
}

RegionGraph copy_region(const Graph& graph, std::span<const Node* const> nodes) {
  RegionGraph region{std::make_unique<Graph>(graph.symbols()), {}, {}};
  Copier copier(*region.graph);
  const std::unordered_set<const Node*> inside(nodes.begin(), nodes.end());
  const auto is_outside = [&](const Use& use) { return !inside.contains(use.node); };
  for (const Node* node : nodes) {
    for (Edge* input : node->inputs) {
      if (input == nullptr || input->is_constant() || copier.has(input)) continue;
      region.inputs.push_back(input);
      region.graph->add_input(copier.copy(input));
    }
    copier.copy(*node);
    const bool is_read = std::ranges::any_of(
        node->outputs, [](const Edge* edge) { return edge != nullptr && edge->is_used(); });
    for (Edge* output : node->outputs) {
      if (output == nullptr) continue;
      const bool is_inner = !output->is_output && std::ranges::none_of(output->uses, is_outside);
      if (is_inner && is_read && !is_engine(*node)) continue;
      region.outputs.push_back(output);
      region.graph->add_output(copier.copy(output));
    }
  }
  make_names_unique(region.graph->nodes());
  make_names_unique(region.graph->edges());
  return region;
}

}  // namespace ferrule::detail
