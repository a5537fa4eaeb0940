#include <algorithm>

#include "ops/element_operations.hpp"
#include "passes/pipelines.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::detail {
namespace {

struct Chain {
  std::vector<Edge*> operands;
  ElementOperations operations;
};

/// The node as a chain, if it takes and gives one type of float.
std::optional<Chain> chain_of(const Node& node, const Match& m) {
  if (const std::optional<Activation> activation = activation_of(node, m.weights()))
    return Chain{{node.inputs[0]}, {operation_of(*activation)}};
  const auto has_the_type = [&](const Edge* edge) {
    return edge != nullptr && edge->type.dtype == m.result().dtype;
  };
  // These two broadcast by rules of their own.
  if (node.is("Clip") || node.is("PRelu")) return std::nullopt;
  const std::optional<ElementOperations> operations = operations_of(node);
  if (!operations || !std::ranges::all_of(node.inputs, has_the_type)) return std::nullopt;
  return Chain{node.inputs, *operations};
}

std::optional<Chain> joined(const Match& m, GpuLimits limits) {
  if (!is_float(m) || m["inner"]->type.dtype != m.result().dtype || !m["inner"]->has_one_use())
    return std::nullopt;
  std::optional<Chain> chain = chain_of(m.node("inner"), m);
  std::optional<Chain> outer = chain_of(m.root(), m);
  if (!chain || !outer) return std::nullopt;
  if (outer->operands[0] != m["inner"]) {
    if (outer->operands.size() != 2 || outer->operations.size() != 1) return std::nullopt;
    std::swap(outer->operands[0], outer->operands[1]);
    outer->operations[0].is_reversed ^= true;
  }
  chain->operands.insert(chain->operands.end(), outer->operands.begin() + 1, outer->operands.end());
  chain->operations.insert(chain->operations.end(), outer->operations.begin(), outer->operations.end());
  const bool fits =
      chain->operands.size() <= limits.operands && chain->operations.size() <= limits.operations;
  return fits ? chain : std::nullopt;
}

}  // namespace

std::shared_ptr<const Pass> fuse_operation_chains(GpuLimits limits) {
  auto rules = std::make_shared<RewritePass>("fuse_chains");
  const Pattern inner = any_op().named("inner");
  rules->add(
      any_op({inner}) | any_op({any(), inner}), [=](const Match& m) { return joined(m, limits).has_value(); },
      [=](Match& m) {
        const Chain chain = joined(m, limits).value();
        Edge* result = m.build({"ElementwiseChain", chain.operands, to_attributes(chain.operations),
                                std::string(kFerruleDomain)});
        result->layout = m.root().outputs[0]->layout;
        return result;
      });
  return rules;
}

}  // namespace ferrule::detail
