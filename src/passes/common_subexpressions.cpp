#include <unordered_map>

#include "ir/operator.hpp"
#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

// Exporters repeat small constants for every use. Larger ones are not read, since that would touch every
// weight.
constexpr std::int64_t kMaxMergedElements = 64;

void merge_small_constants(Graph& graph, const WeightResolver& weights) {
  std::unordered_map<std::string, Edge*> seen;
  for (Edge* edge : graph.edges()) {
    if (!edge->is_constant() || !edge->is_used() || edge->type.dtype == DataType::String) continue;
    if (edge->weight->shape.element_count() > kMaxMergedElements) continue;
    const Tensor value = weights.load(*edge->weight);
    const std::string key =
        to_string(value).append(reinterpret_cast<const char*>(value.bytes()), value.byte_size());
    graph.replace_uses(edge, seen.try_emplace(key, edge).first->second);
  }
}

/// Equal for nodes that compute the same, and different for most that do not.
std::string key_of(const Node& node) {
  std::string key = fmt::format("{} {}", static_cast<const void*>(node.op), node.opset);
  auto end = std::back_inserter(key);
  for (const Edge* input : node.inputs) fmt::format_to(end, " {}", input != nullptr ? input->id + 1 : 0);
  for (const Edge* output : node.outputs) key += output != nullptr ? '+' : '-';
  for (const auto& [name, value] : node.attributes) {
    if (const auto* integer = std::get_if<std::int64_t>(&value)) fmt::format_to(end, " {}", *integer);
    if (const auto* number = std::get_if<float>(&value)) fmt::format_to(end, " {}", *number);
    if (const auto* list = std::get_if<Ints>(&value)) fmt::format_to(end, " {}", fmt::join(*list, ","));
  }
  return key;
}

class MergeCommonSubexpressions final : public Pass {
 public:
  std::string_view name() const override { return "merge_common_subexpressions"; }

  void run(Graph& graph, const PassContext& context) const override {
    merge_small_constants(graph, context.weights);
    std::unordered_map<std::string, Node*> seen(graph.node_id_limit());
    for (Node* node : graph.sorted_nodes()) {
      if (!node->is_understood() || node->provider != context.provider) continue;
      if (node->op->has(kRandom) || !node->subgraphs.empty()) continue;
      Node* first = seen.try_emplace(key_of(*node), node).first->second;
      if (first == node || first->attributes != node->attributes) continue;
      for (std::size_t i = 0; i < node->outputs.size(); ++i) {
        if (node->outputs[i] != nullptr) graph.replace_uses(node->outputs[i], first->outputs[i]);
      }
      first->origins.insert(first->origins.end(), node->origins.begin(), node->origins.end());
      Graph::remove_node(node);
    }
  }
};

}  // namespace

std::shared_ptr<const Pass> merge_common_subexpressions() {
  return std::make_shared<MergeCommonSubexpressions>();
}

}  // namespace ferrule::detail
