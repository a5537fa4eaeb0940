#include "session/ep_context.hpp"

#include <algorithm>
#include <utility>

#include "runtime/region_provider.hpp"
#include "runtime/regions.hpp"
#include "session/load.hpp"

namespace ferrule::detail {
namespace {

/// TensorRT binds an engine's inputs and outputs by name, so they must have those that the file will.
void share_names(std::span<Edge* const> outer, std::span<Edge* const> inner) {
  for (std::size_t i = 0; i < outer.size(); ++i) {
    if (outer[i]->name.empty()) outer[i]->name = inner[i]->name;
    inner[i]->name = outer[i]->name;
  }
}

/// An engine's outputs must have the sizes that the file declares, where those of its source were hints.
/// Exporters leave a batch of 1 in the outputs of a model that takes any.
void open_unproven_sizes(Model& model) {
  const Graph& graph = *model.graph;
  if (std::ranges::all_of(graph.inputs(),
                          [](const Edge* input) { return input->type.static_shape().has_value(); }))
    return;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    std::optional<std::vector<Dimension>>& declared = model.info.outputs[i].shape;
    const std::optional<Dims>& found = graph.outputs()[i]->type.dims;
    for (std::size_t axis = 0; declared && axis < declared->size(); ++axis) {
      if (!found || !found->at(axis).is_constant()) (*declared)[axis].size.reset();
    }
  }
}

/// All of them if there are no positions.
std::vector<Edge*> pick(const std::vector<Edge*>& edges, std::span<const std::size_t> positions) {
  if (positions.empty()) return edges;
  std::vector<Edge*> picked;
  for (const std::size_t position : positions) picked.push_back(edges.at(position));
  return picked;
}

void replace_with_engine(Graph& graph, Node& region, Engine engine) {
  NodeSpec spec{.op_type = "EPContext",
                .inputs = pick(region.inputs, engine.inputs),
                .attributes = std::move(engine.attributes),
                .domain = std::string(kMicrosoftDomain),
                .opset = 1,
                .name = region.name};
  spec.attributes.set("source", std::move(engine.source));
  spec.attributes.set("ep_cache_context", std::move(engine.bytes));
  spec.attributes.set("embed_mode", std::int64_t{1});
  spec.attributes.set("main_context", std::int64_t{1});
  if (!spec.attributes.has("partition_name")) spec.attributes.set("partition_name", region.name);
  std::vector<Edge*> outputs = pick(region.outputs, engine.outputs);
  Graph::remove_node(&region);
  graph.add_node(std::move(spec), std::move(outputs));
}

/// False as soon as one region has no engine.
bool export_regions(Graph& graph, const ProviderSet& providers, const WeightResolver& weights) {
  for (Node* node : graph.nodes()) {
    if (!is_region(*node)) {
      for (const Subgraph& subgraph : node->subgraphs) {
        if (!export_regions(*subgraph.graph, providers, weights)) return false;
      }
      continue;
    }
    const Graph& inner = *node->subgraphs.front().graph;
    share_names(node->inputs, inner.inputs());
    share_names(node->outputs, inner.outputs());
    std::optional<Engine> engine =
        as_region_provider(providers.get(node->provider.value()))->export_engine({inner, weights});
    if (!engine) return false;
    replace_with_engine(graph, *node, std::move(*engine));
  }
  return true;
}

}  // namespace

bool turn_into_engines(Model& model, const Options& options, const ProviderSet& providers) {
  place_model(model, options, providers);
  open_unproven_sizes(model);
  Graph& graph = *model.graph;
  // Of the outputs that are one value, the writer names it after the first.
  for (std::size_t i = graph.outputs().size(); i-- > 0;) {
    if (!graph.outputs()[i]->is_input) graph.outputs()[i]->name = model.info.outputs[i].name;
  }
  if (!export_regions(graph, providers, *model.weights)) return false;
  bool has_engine = false;
  graph.for_each_node([&](const Node& node) { has_engine |= is_engine(node); });
  return has_engine;
}

}  // namespace ferrule::detail
