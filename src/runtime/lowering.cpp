#include "runtime/lowering.hpp"

#include <algorithm>

#include "ir/operator.hpp"
#include "ir/shape_context.hpp"
#include "ops/expansion.hpp"

namespace ferrule::detail {
namespace {

using Widening = DataType (*)(DataType);

/// Types that only store. Every value of theirs survives the way there and back.
DataType to_arithmetic_type(DataType type) {
  if (is_floating_point(type) && bit_width(type) < 32) return DataType::Float32;
  if (is_integer(type) && bit_width(type) < 8) return DataType::Int8;
  return type;
}

/// Sums and products wrap to the same low bits in a wider integer.
DataType to_word_type(DataType type) {
  return is_integer(type) && bit_width(type) < 32 ? DataType::Int32 : to_arithmetic_type(type);
}

void widen(Expansion& e, Widening wider) {
  const Node& node = e.node();
  NodeSpec spec = spec_of(node);
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    if (const Term input = e.input(i)) spec.inputs[i] = input.cast(wider(input.dtype())).edge();
  }
  const std::vector<Term> results = e.add(std::move(spec), node.outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (e.has_output(i)) e.set_output(results[i].cast(node.outputs[i]->type.dtype), i);
  }
}

class Lowering {
 public:
  Lowering(Graph& graph, const ProviderRegistry& providers, const WeightResolver& weights)
      : graph_(graph), providers_(providers), weights_(weights) {}

  bool run() {
    bool changed = false;
    for (Node* node : graph_.sorted_nodes()) {
      for (const Subgraph& subgraph : node->subgraphs)
        changed |= lower_declined_nodes(*subgraph.graph, providers_, weights_);
      changed |= lower(*node);
    }
    return changed;
  }

 private:
  bool is_accepted(const Node* node) const {
    return std::ranges::any_of(providers_.priority(), [&](ProviderId id) {
      return providers_.get(id).supports(*node).is_supported();
    });
  }

  bool lower(Node& node) {
    if (!node.is_understood() || !node.subgraphs.empty() || is_accepted(&node)) return false;
    for (const Widening wider : {to_arithmetic_type, to_word_type}) {
      const bool has_narrow_input = std::ranges::any_of(node.inputs, [&](const Edge* input) {
        return input != nullptr && wider(input->type.dtype) != input->type.dtype;
      });
      const auto expand = [&](Expansion& e) { widen(e, wider); };
      if (has_narrow_input && succeeds(node, expand, true)) return replace(node, expand);
    }
    const auto expand = [&](Expansion& e) { node.op->expand(e); };
    return node.op->expand != nullptr && succeeds(node, expand, false) && replace(node, expand);
  }

  bool succeeds(const Node& node, FunctionRef<void(Expansion&)> expand, bool must_be_accepted) const {
    bool result = true;
    try {
      rehearse(node, expand, graph_, weights_, [&](const Expansion& e) {
        result = !must_be_accepted ||
                 std::ranges::all_of(e.added(), [&](const Node* n) { return is_accepted(n); });
      });
    } catch (const Undetermined&) {
      return false;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::InvalidModel && error.code() != ErrorCode::Unsupported) throw;
      return false;
    }
    return result;
  }

  bool replace(Node& node, FunctionRef<void(Expansion&)> expand) {
    const std::vector<Edge*> inputs = node.inputs;
    const std::vector<Edge*> outputs = node.outputs;
    Expansion expansion(node, inputs, graph_, weights_);
    expand(expansion);
    Graph::remove_node(&node);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      graph_.replace_uses(outputs[i], expansion.outputs()[i]);
      Graph::remove_edge(outputs[i]);
    }
    for (Node* added : expansion.added()) lower(*added);
    return true;
  }

  Graph& graph_;
  const ProviderRegistry& providers_;
  const WeightResolver& weights_;
};

}  // namespace

bool lower_declined_nodes(Graph& graph, const ProviderRegistry& providers, const WeightResolver& weights) {
  return Lowering(graph, providers, weights).run();
}

}  // namespace ferrule::detail
