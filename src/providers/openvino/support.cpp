#include "providers/openvino/support.hpp"

#include <algorithm>

#include "onnx/writer.hpp"
#include "providers/openvino/deviations.hpp"
#include "providers/openvino/errors.hpp"
#include "providers/openvino/model.hpp"
#include "runtime/region_graph.hpp"

namespace ferrule::detail::openvino {
namespace {

using Nodes = std::span<const Node* const>;

// OpenVINO can crash on a value without a type or a rank, so it is never asked about one.
std::optional<std::string> why_withheld(const Edge* edge) {
  if (edge == nullptr) return std::nullopt;
  const TypeInfo& type = edge->type;
  if (type.kind != ValueKind::Tensor) return "it takes only tensors";
  if (type.dtype == DataType::Undefined) return fmt::format("the type of {} is not known", quote(edge->name));
  if (!type.dims) return fmt::format("the rank of {} is not known", quote(edge->name));
  if (!to_element_type(type.dtype)) return fmt::format("it has no {}", type.dtype);
  if (type.dtype == DataType::Float64) return "it would compute float64 in float32";
  if (type.dtype == DataType::UInt32 || type.dtype == DataType::UInt64)
    return fmt::format("it would compute {} in int32", type.dtype);
  if (bit_width(type.dtype) < 8 && !edge->is_constant())
    return fmt::format("it takes {} only for weights", type.dtype);
  return std::nullopt;
}

std::optional<std::string> why_withheld(const std::vector<Edge*>& edges) {
  for (const Edge* edge : edges) {
    if (std::optional<std::string> reason = why_withheld(edge)) return reason;
  }
  return std::nullopt;
}

std::optional<std::string> compare_outputs(const ov::Model& model, const Graph& graph) {
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    const TypeInfo& wanted = graph.outputs()[i]->type;
    const TypeInfo found = type_of(model.get_results().at(i)->output(0));
    if (found.dtype != wanted.dtype || !found.dims ||
        !std::ranges::equal(*found.dims, wanted.dims.value(), may_equal))
      return fmt::format("it would give {} in place of {}", found, wanted);
  }
  return std::nullopt;
}

/// The reader wraps the cause in a report that is made for many nodes.
std::string essence_of(std::string message, const Node& node) {
  constexpr std::string_view kLead = "with a message: ";
  if (message.find("No conversion rule found") != std::string::npos)
    return fmt::format("{} is not implemented", qualified_type(node));
  if (const std::size_t lead = message.find(kLead); lead != std::string::npos)
    message.erase(0, lead + kLead.size());
  return message.substr(0, message.find(" Summary:"));
}

/// Why OpenVINO cannot run all of the nodes together.
std::optional<std::string> query(const Region& whole, Nodes nodes, const Target& target) {
  const RegionGraph part = copy_region(whole.graph, nodes);
  try {
    const std::shared_ptr<ov::Model> model = to_model({*part.graph, whole.weights}, WeightUse::Borrow);
    if (std::optional<std::string> reason = compare_outputs(*model, *part.graph)) return reason;
    const ov::SupportedOpsMap supported = target.core.query_model(model, target.device, target.properties);
    for (const auto& op : model->get_ops()) {
      if (op->get_input_size() == 0 || supported.contains(op->get_friendly_name())) continue;
      if (ov::is_type<ov::op::v0::Result>(op)) continue;
      return fmt::format("its device {} cannot run this {}", target.device, op->get_type_name());
    }
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
    return error.what();
  } catch (const std::exception& error) {
    return essence_of(message_of(error), *nodes.front());
  }
}

/// OpenVINO refuses a model as a whole, and in terms of its own operators. Halving finds the nodes at fault.
void find_declined(const Region& whole, Nodes nodes, const Target& target, std::vector<Support>& answers) {
  std::optional<std::string> reason = query(whole, nodes, target);
  if (!reason) return;
  if (nodes.size() == 1) {
    answers[nodes.front()->id].decline_reason = std::move(reason);
    return;
  }
  find_declined(whole, nodes.first(nodes.size() / 2), target, answers);
  find_declined(whole, nodes.subspan(nodes.size() / 2), target, answers);
}

}  // namespace

std::optional<std::string> why_withheld(const Node& node) {
  if (std::optional<std::string> reason = why_withheld(node.inputs)) return reason;
  if (std::optional<std::string> reason = why_withheld(node.outputs))
    return node.op != nullptr ? *reason : fmt::format("{} is not implemented", qualified_type(node));
  if (std::optional<std::string> reason = known_deviation(node)) return reason;
  for (const Subgraph& subgraph : node.subgraphs) {
    for (const Node* inner : subgraph.graph->nodes()) {
      if (const std::optional<std::string> reason = why_withheld(*inner))
        return fmt::format("{} is inside, and {}", describe(*inner), *reason);
    }
  }
  return why_unwritable(node);
}

std::vector<Support> survey(const Region& region, const Target& target) {
  std::vector<Support> answers(region.graph.node_id_limit());
  std::vector<const Node*> shown;
  for (const Node* node : region.graph.sorted_nodes()) {
    answers[node->id].decline_reason = why_withheld(*node);
    if (answers[node->id].is_supported()) shown.push_back(node);
  }
  if (!shown.empty()) find_declined(region, shown, target, answers);
  return answers;
}

std::optional<std::vector<TypeInfo>> infer(const Region& region) {
  if (why_withheld(region.graph.nodes().front()->inputs)) return std::nullopt;
  try {
    const std::shared_ptr<ov::Model> model = to_model(region, WeightUse::Borrow);
    std::vector<TypeInfo> types;
    for (const auto& result : model->get_results()) types.push_back(type_of(result->output(0)));
    return types;
  } catch (const std::exception&) {
    // The survey declines the node, for want of these types.
    return std::nullopt;
  }
}

}  // namespace ferrule::detail::openvino
