#include "runtime/step_order.hpp"

#include <algorithm>

#include "ops/transfer.hpp"
#include "runtime/shape_nodes.hpp"

namespace ferrule::detail {
namespace {

enum Phase : std::uint8_t { kInputs, kHost, kUploads, kDevice, kDownloads, kPhases };

Phase phase_of(const Node& node, const ProviderSet& providers) {
  if (is_input_transfer(node)) return kInputs;
  if (is_transfer(node)) return is_download(node) ? kDownloads : kUploads;
  return node.provider && providers.get(*node.provider).memory() ? kDevice : kHost;
}

}  // namespace

std::vector<Node*> order_in_rounds(const Graph& graph, const ProviderSet& providers) {
  const std::vector<bool> is_shape_node = find_shape_nodes(graph);
  std::vector<Node*> nodes = graph.sorted_nodes();
  std::vector<std::size_t> turns(graph.node_id_limit());
  for (const Node* node : nodes) {
    std::size_t turn = kHost;
    for (const Edge* input : node->inputs) {
      if (input != nullptr && input->producer != nullptr) turn = std::max(turn, turns[input->producer->id]);
    }
    const Phase phase = phase_of(*node, providers);
    // What only computes shapes is done before its segment runs, and interrupts nothing.
    if (!is_shape_node[node->id]) turn += (phase + kPhases - turn % kPhases) % kPhases;
    turns[node->id] = phase == kInputs ? 0 : turn;
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return turns[node->id]; });
  return nodes;
}

}  // namespace ferrule::detail
