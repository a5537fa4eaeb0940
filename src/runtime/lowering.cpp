#include "runtime/lowering.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/operator.hpp"
#include "ir/shape_context.hpp"
#include "ops/expansion.hpp"
#include "ops/families.hpp"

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

bool is_half(const Edge* edge) {
  return edge != nullptr && (edge->type.dtype == DataType::Float16 || edge->type.dtype == DataType::BFloat16);
}

/// Whether the node maps 16-bit floats to 16-bit floats, and means the same on wider ones.
bool can_join_chain(const Node& node) {
  return is_half(node.output()) && std::ranges::any_of(node.inputs, is_half) && !is_conversion(node) &&
         !node.custom && !node.op->has(kRandom) && !node.op->has(kTakesContainers);
}

/// Exporters cast to the type that a value already has, which is no reason to end a chain.
bool is_idle_cast(const Node& node) {
  return (node.is("Cast") || node.is("CastLike")) &&
         node.inputs[0]->type.dtype == node.outputs[0]->type.dtype;
}

class Lowering {
 public:
  Lowering(Graph& graph, Router& router, const WeightResolver& weights)
      : graph_(graph), router_(router), weights_(weights) {}

  bool run() {
    bool changed = false;
    for (Node* node : graph_.sorted_nodes()) {
      for (const Subgraph& subgraph : node->subgraphs) {
        if (!goes_whole(*node)) changed |= lower_declined_nodes(*subgraph.graph, router_, weights_);
      }
      changed |= lower(*node);
    }
    for (const auto& [rounded, wide] : unrounded_) {
      if (rounded->is_used()) continue;
      Graph::remove_node(rounded->producer);
      Graph::remove_edge(rounded);
    }
    return changed;
  }

 private:
  /// The provider that would get the node, or null.
  const Provider* provider_of(const Node& node) const {
    const std::optional<ProviderId> id = router_.route(node, graph_).provider;
    return id ? &router_.providers().get(*id) : nullptr;
  }

  /// Whether a provider takes the node together with its subgraphs.
  bool goes_whole(const Node& node) const {
    const Provider* provider = provider_of(node);
    return provider != nullptr && as_region_provider(*provider) != nullptr;
  }

  /// The parts of an expansion are other operators, which `Manual` would leave to the CPU.
  bool can_expand(const Node& node) const {
    const std::optional<ProviderId> listed = router_.listed_for(node);
    return node.op->expand != nullptr && (!listed || listed == router_.providers().host());
  }

  /// Arithmetic whose result another node reads starts a chain, which goes on through all that it reaches.
  bool is_in_chain(const Node& node) const {
    if (!can_join_chain(node)) return false;
    const bool is_arithmetic = node.op->has(kElementwise) || is_reduction(node);
    return (is_arithmetic && !node.output()->uses.empty()) ||
           std::ranges::any_of(node.inputs, [&](Edge* input) { return unrounded_.contains(input); });
  }

  void widen(Expansion& e, Widening wider) const {
    const Node& node = e.node();
    NodeSpec spec = spec_of(node);
    for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
      const Term input = e.input(i);
      // In a rehearsal the inputs are stand-ins, so even one that stays as it is must be taken from `e`.
      spec.inputs[i] = input.edge();
      // The type of CastLike's second input is its target.
      if (!input || (i == 1 && node.is("CastLike"))) continue;
      const auto wide = can_join_chain(node) ? unrounded_.find(input.edge()) : unrounded_.end();
      spec.inputs[i] = wide != unrounded_.end() ? wide->second : input.cast(wider(input.dtype())).edge();
    }
    const std::vector<Term> results = e.add(std::move(spec), node.outputs.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (e.has_output(i)) e.set_output(results[i].cast(node.outputs[i]->type.dtype), i);
    }
  }

  bool lower(Node& node) {
    if (!node.is_understood() || !node.subgraphs.empty()) return false;
    if (is_idle_cast(node) && unrounded_.contains(node.inputs[0])) {
      replace(node, [](Expansion& e) { e.set_output(e.input(0)); });
      return true;
    }
    // Otherwise it alone would have every element rounded.
    if (node.is("Shape") && unrounded_.contains(node.inputs[0])) {
      Graph::set_input(&node, 0, unrounded_.at(node.inputs[0]));
      return true;
    }
    const Provider* provider = provider_of(node);
    if (provider != nullptr && !(provider->computes_in_float32() && is_in_chain(node))) return false;
    for (const Widening wider : {to_arithmetic_type, to_word_type}) {
      const bool has_narrow_input = std::ranges::any_of(node.inputs, [&](const Edge* input) {
        return input != nullptr && wider(input->type.dtype) != input->type.dtype;
      });
      const auto expand = [&](Expansion& e) { widen(e, wider); };
      if (!has_narrow_input || !succeeds(node, expand, true)) continue;
      const Expansion widened = replace(node, expand);
      for (Edge* result : widened.outputs()) {
        if (is_half(result) && result->producer->is("Cast"))
          unrounded_.emplace(result, result->producer->inputs[0]);
      }
      return true;
    }
    const auto expand = [&](Expansion& e) { node.op->expand(e); };
    if (provider != nullptr || !can_expand(node) || !succeeds(node, expand, false)) return false;
    const Expansion expansion = replace(node, expand);
    for (Node* added : expansion.added()) lower(*added);
    return true;
  }

  bool succeeds(const Node& node, FunctionRef<void(Expansion&)> expand, bool must_be_accepted) const {
    bool result = true;
    try {
      rehearse(node, expand, graph_, weights_, [&](const Expansion& e) {
        result = !must_be_accepted ||
                 std::ranges::all_of(e.added(), [&](const Node* n) { return provider_of(*n) != nullptr; });
      });
    } catch (const Undetermined&) {
      return false;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::InvalidModel && error.code() != ErrorCode::Unsupported) throw;
      return false;
    }
    return result;
  }

  /// Of what it returns, only the outputs and the added nodes are still valid.
  Expansion replace(Node& node, FunctionRef<void(Expansion&)> expand) {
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
    return expansion;
  }

  Graph& graph_;
  Router& router_;
  const WeightResolver& weights_;
  /// For the 16-bit result of a widened node, the float32 value that it is cast from.
  std::unordered_map<Edge*, Edge*> unrounded_;
};

}  // namespace

bool lower_declined_nodes(Graph& graph, Router& router, const WeightResolver& weights) {
  return Lowering(graph, router, weights).run();
}

}  // namespace ferrule::detail
