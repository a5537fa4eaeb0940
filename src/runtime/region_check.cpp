#include "runtime/region_check.hpp"

#include <algorithm>

#include "base/tensor_access.hpp"
#include "ir/operator.hpp"
#include "ops/infer.hpp"
#include "runtime/region_graph.hpp"

namespace ferrule::detail {
namespace {

// Enough for every length of a text at a few batch sizes.
constexpr std::size_t kRememberedShapes = 2048;

/// Symbols belong to the model's table, which serves one thread at a time.
TypeInfo without_symbols(TypeInfo type) {
  type.contents.reset();
  if (type.dims)
    std::ranges::replace_if(*type.dims, [](Dim dim) { return !dim.is_constant(); }, Dim::unknown());
  if (type.item) type.item = std::make_shared<TypeInfo>(without_symbols(*type.item));
  return type;
}

bool is_read_by_rule(const Use& use) {
  return use.node->op != nullptr && use.node->op->reads_value(use.slot);
}

void strip(const Graph& graph, const WeightResolver& weights) {
  for (Edge* edge : graph.edges()) {
    edge->type = without_symbols(edge->type);
    if (!edge->weight) continue;
    if (edge->weight->shape.element_count() <= kMaxContents ||
        std::ranges::any_of(edge->uses, is_read_by_rule)) {
      edge->weight = Weight::of(weights.keep(*edge->weight));
    } else {
      edge->weight.reset();
    }
  }
  for (Node* node : graph.nodes()) {
    // An engine can be as large as a model.
    node->attributes.erase("ep_cache_context");
    for (const Subgraph& subgraph : node->subgraphs) strip(*subgraph.graph, weights);
  }
}

}  // namespace

RegionCheck::RegionCheck(std::unique_ptr<Graph> graph, const WeightResolver& weights)
    : graph_(std::move(graph)) {
  strip(*graph_, weights);
}

void RegionCheck::check_shapes(std::span<const Value* const> inputs) const {
  Ints key;
  for (const Value* input : inputs) {
    if (!input->is_tensor()) continue;
    const Shape& shape = input->tensor().shape();
    key.push_back(std::ranges::distance(shape));
    key.insert(key.end(), shape.begin(), shape.end());
  }
  if (const std::lock_guard lock(mutex_); passed_.contains(key)) return;
  infer(inputs, false);
  const std::lock_guard lock(mutex_);
  if (passed_.size() == kRememberedShapes) passed_.clear();
  passed_.insert(std::move(key));
}

void RegionCheck::check_contents(std::span<const Value* const> inputs) const { infer(inputs, true); }

void RegionCheck::infer(std::span<const Value* const> inputs, bool with_contents) const {
  const std::unique_ptr<Graph> graph = copy_graph(*graph_, std::make_shared<SymbolTable>());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]->is_tensor()) continue;
    const Tensor& tensor = inputs[i]->tensor();
    TypeInfo& type = graph->inputs()[i]->type = {.dtype = tensor.dtype(), .dims = to_dims(tensor.shape())};
    if (with_contents && has_contents(tensor.dtype()) && tensor.element_count() <= kMaxContents)
      type.contents = to_dims(to_int64s(tensor));
  }
  infer_shapes(*graph, WeightResolver());
  if (const Error* fault = first_fault(*graph)) throw Error(ErrorCode::InvalidModel, fault->what());
}

}  // namespace ferrule::detail
