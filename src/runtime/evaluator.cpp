#include "runtime/evaluator.hpp"

#include "ops/infer.hpp"
#include "runtime/executor.hpp"

namespace ferrule::detail {

ProviderEvaluator::ProviderEvaluator(std::shared_ptr<const Provider> provider, const WeightResolver& weights)
    : provider_(providers_.register_provider(std::move(provider))), weights_(weights) {}

bool ProviderEvaluator::allows_growth(std::size_t bytes) const {
  // Room for a second copy of a large table of embeddings, as a model with tied weights makes.
  constexpr std::size_t kMaxGrowth = std::size_t{1} << 30U;
  if (bytes > kMaxGrowth - growth_) return false;
  growth_ += bytes;
  return true;
}

std::optional<std::vector<Tensor>> ProviderEvaluator::evaluate(const Node& node) const {
  if (!node.is_understood() || !providers_.get(provider_).supports(node).is_supported()) return std::nullopt;
  auto graph = std::make_unique<Graph>();
  NodeSpec spec = spec_of(node);
  for (Edge*& input : spec.inputs) {
    if (input != nullptr) input = graph->add_constant(input->weight.value());
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) graph->add_output(graph->add_edge());
  Node* copy = graph->add_node(std::move(spec), graph->outputs());
  copy->provider = provider_;
  infer_node(*copy, *graph, weights_);

  std::vector<Value> values(node.outputs.size());
  std::vector<Value*> outputs;
  outputs.reserve(values.size());
  for (Value& value : values) outputs.push_back(&value);
  try {
    std::vector<StepInfo> report;
    const auto program = build_program(std::move(graph), providers_, weights_, report);
    Executor(*program, {Threads()}).run({}, outputs, {});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw Error(error);
    return std::nullopt;
  }
  std::vector<Tensor> results;
  results.reserve(values.size());
  for (const Value& value : values) results.push_back(value.tensor());
  return results;
}

}  // namespace ferrule::detail
