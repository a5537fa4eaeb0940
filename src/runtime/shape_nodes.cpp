#include "runtime/shape_nodes.hpp"

#include <algorithm>
#include <ranges>

#include "ir/operator.hpp"

namespace ferrule::detail {
namespace {

bool follows_from(const Node& node, const std::vector<bool>& known) {
  if (!node.is_understood() || node.op->has(kRandom) || !node.subgraphs.empty() || node.custom) return false;
  return node.op->has(kReadsShapeOnly) || std::ranges::all_of(node.inputs, [&](const Edge* input) {
           return input == nullptr || input->is_constant() ||
                  (input->producer != nullptr && known[input->producer->id]);
         });
}

}  // namespace

bool has_small_outputs(const Node& node) {
  return std::ranges::all_of(node.outputs, [](const Edge* output) {
    if (output == nullptr) return true;
    const std::optional<Shape> shape = output->type.static_shape();
    return shape && shape->element_count() <= kMaxContents;
  });
}

std::vector<bool> find_shape_nodes(const Graph& graph) {
  const std::vector<Node*> nodes = graph.sorted_nodes();
  std::vector<bool> follows(graph.node_id_limit());
  for (const Node* node : nodes) follows[node->id] = follows_from(*node, follows);

  std::vector<bool> is_shape(graph.node_id_limit());
  for (const Node* node : std::views::reverse(nodes)) {
    if (node->op == nullptr || node->op->has(kReadsShapeOnly)) continue;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const Node* producer = node->inputs[i] != nullptr ? node->inputs[i]->producer : nullptr;
      if (producer != nullptr && follows[producer->id] && (is_shape[node->id] || node->op->reads_value(i)))
        is_shape[producer->id] = true;
    }
  }
  for (const Node* node : nodes) {
    if (follows_from(*node, is_shape) && (node->op->has(kReadsShapeOnly) || has_small_outputs(*node)))
      is_shape[node->id] = true;
  }
  return is_shape;
}

}  // namespace ferrule::detail
