#include "passes/folding.hpp"

#include <algorithm>
#include <utility>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/infer.hpp"
#include "passes/pipelines.hpp"

namespace ferrule::detail {
namespace {

// A result may be this much larger than the constants that it is made from. Past it, as with a large Expand,
// holding the result costs more than computing it.
constexpr std::size_t kMaxGrowth = std::size_t{4} << 20U;

/// The bytes of these values; nothing if a size is unknown.
std::optional<std::size_t> total_bytes(const std::vector<Edge*>& edges, std::size_t longest_string = 0) {
  std::size_t total = 0;
  for (const Edge* edge : edges) {
    if (edge == nullptr) continue;
    const std::optional<Shape> shape = edge->type.static_shape();
    if (!shape || std::cmp_greater(shape->element_count(), kMaxTensorBytes / (longest_string + 64)))
      return std::nullopt;
    total += byte_size(edge->type.dtype, shape->element_count());
    if (edge->type.dtype == DataType::String)
      total += static_cast<std::size_t>(shape->element_count()) * longest_string;
  }
  return total;
}

/// Whether the node unpacks a weight that a provider may want to keep narrow.
bool widens_weight(const Node& node) {
  if (node.is("DequantizeLinear")) return true;
  if (!node.is("Cast") && !node.is("CastLike")) return false;
  const Weight& weight = node.inputs[0]->weight.value();
  return weight.shape.element_count() > kMaxContents &&
         bit_width(node.outputs[0]->type.dtype) > bit_width(weight.dtype);
}

bool is_constant_expression(const Node& node) {
  const auto is_known = [](const Edge* input) { return input == nullptr || input->is_constant(); };
  return node.is_understood() && !node.op->has(kRandom) && node.subgraphs.empty() &&
         std::ranges::all_of(node.inputs, is_known);
}

std::size_t longest_string_of(const Node& node, const WeightResolver& weights) {
  std::size_t longest = 0;
  for (const Edge* input : node.inputs) {
    if (input == nullptr || input->type.dtype != DataType::String) continue;
    const Tensor strings = weights.load(input->weight.value());
    for (const std::string& text : strings.values<std::string>()) longest = std::max(longest, text.size());
  }
  return longest;
}

/// The bytes of the inputs that nothing else reads.
std::size_t spent_bytes(const Node& node) {
  std::vector<Edge*> spent = node.inputs;
  std::erase_if(spent, [](const Edge* input) { return input == nullptr || !input->has_one_use(); });
  return total_bytes(spent).value_or(0);
}

/// Any weight may be widened once. Each further reader makes another copy, and that counts as growth.
bool should_widen(const Node& node, const PassContext& context) {
  return node.inputs[0]->has_one_use() ||
         context.evaluator.allows_growth(total_bytes(node.outputs).value_or(kMaxTensorBytes));
}

/// A rewrite's constants take the place of those that it matched, so only other nodes count as growth.
bool should_evaluate(const Node& node, const PassContext& context, bool is_rewrite) {
  if (!is_constant_expression(node) || widens_weight(node)) return false;
  const std::size_t longest = longest_string_of(node, context.weights);
  const std::optional<std::size_t> result = total_bytes(node.outputs, longest);
  if (!result || *result > total_bytes(node.inputs, longest).value_or(0) + kMaxGrowth) return false;
  if (is_rewrite) return true;
  return context.evaluator.allows_growth(*result - std::min(*result, spent_bytes(node)));
}

template <typename T>
Tensor tensor_of(const Ints& values, const Shape& shape) {
  return Tensor::from(std::vector<T>(values.begin(), values.end()), shape);
}

/// The value of a tensor whose contents shape inference has followed to integers.
std::optional<std::vector<Tensor>> followed_value(const Node& node) {
  if (node.outputs.size() != 1) return std::nullopt;
  const TypeInfo& type = node.outputs[0]->type;
  const std::optional<Ints> values = type.contents ? to_constants(*type.contents) : std::nullopt;
  if (!values) return std::nullopt;
  const Shape shape = type.static_shape().value();
  if (type.dtype == DataType::Bool) return {{tensor_of<bool>(*values, shape)}};
  return {{type.dtype == DataType::Int32 ? tensor_of<std::int32_t>(*values, shape)
                                         : Tensor::from(*values, shape)}};
}

/// Hands captured values that have become constants to the subgraphs, which then no longer read the capture.
void push_constants_inside(const Node& node) {
  for (std::size_t from_end = node.captures; from_end > 0; --from_end) {
    const Edge* outer = node.inputs[node.inputs.size() - from_end];
    if (!outer->is_constant()) continue;
    for (const Subgraph& subgraph : node.subgraphs) {
      Graph& graph = *subgraph.graph;
      Edge* inner = graph.inputs()[graph.inputs().size() - from_end];
      if (inner->is_used()) graph.replace_uses(inner, graph.add_constant(outer->weight.value(), inner->name));
    }
  }
}

bool replace_with(Node& node, const std::optional<std::vector<Tensor>>& values) {
  if (!values) return false;
  const std::vector<Edge*> outputs = node.outputs;
  Graph::remove_node(&node);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) Graph::set_weight(outputs[i], Weight::of((*values)[i]));
  }
  return true;
}

bool fold(Node& node, const PassContext& context, bool is_rewrite) {
  if (!node.is_understood()) return false;
  std::optional<std::vector<Tensor>> values = followed_value(node);
  if (!values && should_evaluate(node, context, is_rewrite)) values = context.evaluator.evaluate(node);
  return replace_with(node, values);
}

class WidenWeights final : public Pass {
 public:
  std::string_view name() const override { return "widen_weights"; }

  void run(Graph& graph, const PassContext& context) const override {
    for (Node* node : graph.sorted_nodes()) {
      if (node->provider != context.provider || !is_constant_expression(*node)) continue;
      const std::vector<Edge*> inputs = node->inputs;
      if (widens_weight(*node)
              ? should_widen(*node, context) && replace_with(*node, context.evaluator.evaluate(*node))
              : fold(*node, context, false))
        remove_unused_constants(inputs);
    }
  }
};

class FoldConstants final : public Pass {
 public:
  std::string_view name() const override { return "fold_constants"; }

  void run(Graph& graph, const PassContext& context) const override {
    for (Node* node : graph.sorted_nodes()) {
      push_constants_inside(*node);
      infer_node(*node, graph, context.weights);
      const std::vector<Edge*> inputs = node->inputs;
      if (fold(*node, context, false)) remove_unused_constants(inputs);
    }
  }
};

}  // namespace

bool try_fold(Node& node, const PassContext& context) { return fold(node, context, true); }

void remove_unused_constants(std::span<Edge* const> edges) {
  for (Edge* edge : edges) {
    if (edge != nullptr && edge->is_constant() && !edge->is_used()) Graph::remove_edge(edge);
  }
}

std::shared_ptr<const Pass> fold_constants() { return std::make_shared<FoldConstants>(); }
std::shared_ptr<const Pass> widen_weights() { return std::make_shared<WidenWeights>(); }

}  // namespace ferrule::detail
