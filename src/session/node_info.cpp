#include "session/node_info.hpp"

#include <algorithm>

#include "ops/custom.hpp"
#include "session/signature.hpp"

namespace ferrule::detail {
namespace {

Layout to_layout(TensorLayout layout) {
  return layout == TensorLayout::ChannelsLast ? Layout::ChannelsLast : Layout::Standard;
}

TensorLayout to_tensor_layout(Layout layout) {
  return layout == Layout::ChannelsLast ? TensorLayout::ChannelsLast : TensorLayout::Standard;
}

ValueType type_of(const Edge* edge) {
  if (edge == nullptr) return {};
  ValueType type{.dtype = edge->type.dtype};
  if (!edge->type.dims) return type;
  auto& shape = type.shape.emplace();
  for (const Dim dim : *edge->type.dims)
    shape.push_back(dim.is_constant() ? Dimension{dim.value()} : Dimension{});
  return type;
}

/// Null for an omitted input.
Edge* add_input(Graph& graph, const ValueType& type) {
  if (type.kind == ValueKind::Tensor && type.dtype == DataType::Undefined) return nullptr;
  const auto is_negative = [](const Dimension& dim) { return dim.size.value_or(0) < 0; };
  if (type.shape && (type.shape->size() > kMaxRank || std::ranges::any_of(*type.shape, is_negative))) {
    fail(ErrorCode::InvalidArgument,
         "an input is {}, and may have at most {} dimensions and no negative size", to_string(type),
         kMaxRank);
  }
  Edge* edge = graph.add_edge(fmt::format("input_{}", graph.inputs().size()));
  edge->type = declared_type(type, *graph.symbols());
  graph.add_input(edge);
  return edge;
}

}  // namespace

NodeInfo to_node_info(const Node& node) {
  NodeInfo info{.op_type = node.op_type,
                .domain = node.domain,
                .opset = node.opset,
                .attributes = to_attribute_map(node.attributes),
                .name = node.name};
  for (const Edge* input : node.inputs) {
    info.inputs.push_back(type_of(input));
    info.layouts.push_back(to_tensor_layout(input != nullptr ? input->layout : Layout::Standard));
  }
  for (const Edge* output : node.outputs) info.outputs.push_back(type_of(output));
  return info;
}

Node& add_node(Graph& graph, const NodeInfo& info) {
  NodeSpec spec{.op_type = info.op_type,
                .domain = std::string(canonical_domain(info.domain)),
                .opset = info.opset,
                .name = info.name.empty() ? "node" : info.name};
  for (const auto& [name, value] : info.attributes) spec.attributes.set(name, value);
  for (std::size_t i = 0; i < info.inputs.size(); ++i) {
    Edge* input = spec.inputs.emplace_back(add_input(graph, info.inputs[i]));
    if (input != nullptr && i < info.layouts.size()) input->layout = to_layout(info.layouts[i]);
  }
  for (std::size_t i = 0; i < std::max<std::size_t>(info.outputs.size(), 1); ++i)
    graph.add_output(graph.add_edge(fmt::format("output_{}", i)));
  return *graph.add_node(std::move(spec), graph.outputs());
}

NodeSupport to_node_support(const Support& support) {
  NodeSupport result{.decline_reason = support.decline_reason};
  if (const std::optional<Cost>& cost = support.cost)
    result.cost = {cost->compute_seconds, cost->memory_seconds, cost->launch_seconds, cost->bytes_moved};
  std::ranges::transform(support.layouts, std::back_inserter(result.layouts), to_tensor_layout);
  return result;
}

Support to_support(const NodeSupport& support) {
  Support result{.decline_reason = support.decline_reason};
  if (const std::optional<NodeCost>& cost = support.cost)
    result.cost = {cost->compute_seconds, cost->memory_seconds, cost->launch_seconds, cost->bytes_moved};
  std::ranges::transform(support.layouts, std::back_inserter(result.layouts), to_layout);
  return result;
}

}  // namespace ferrule::detail
