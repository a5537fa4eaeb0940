#include "providers/ort/support.hpp"

#include <algorithm>

#include "providers/ort/session.hpp"
#include "providers/ort/values.hpp"

namespace ferrule::detail::ort {
namespace {

bool is_known(const TypeInfo& type) {
  return type.kind == ValueKind::Tensor ? type.dtype != DataType::Undefined
                                        : type.item && is_known(*type.item);
}

bool has_typed_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs,
                             [](const Edge* input) { return input == nullptr || is_known(input->type); });
}

std::string signature_of(const Node& node, std::int64_t opset) {
  std::string signature = fmt::format("{} {} {}", qualified_type(node), node.opset, opset);
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const Edge* edge : *edges) {
      signature += ',';
      for (const TypeInfo* type = edge != nullptr ? &edge->type : nullptr; type != nullptr;
           type = type->item.get())
        signature += fmt::format("{} {} ", to_string(type->kind), type->dtype);
    }
    signature += ';';
  }
  return signature;
}

/// Its constants are inputs too, so that no weight is read.
GraphPart part_of(const Node& node) {
  GraphPart part{{const_cast<Node*>(&node)}, {}, {}};
  for (Edge* input : node.inputs) {
    if (input != nullptr && std::ranges::count(part.inputs, input) == 0) part.inputs.push_back(input);
  }
  std::ranges::remove_copy(node.outputs, std::back_inserter(part.outputs), nullptr);
  return part;
}

}  // namespace

std::optional<std::string> SupportProbe::why_declined(const Node& node, std::int64_t opset) const {
  if (node.custom) return "it is a custom operator, which runs on the CPU provider";
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const Edge* edge : *edges) {
      if (edge != nullptr && !can_cross(edge->type))
        return fmt::format("ONNX Runtime's C API has no form for {}", edge->type);
    }
  }
  if (auto reason = why_unwritable(node, {.newest_opset = opset})) return reason;
  for (const Subgraph& subgraph : node.subgraphs) {
    for (const Node* inner : subgraph.graph->nodes()) {
      if (const auto reason = why_declined(*inner, opset))
        return fmt::format("{} in it: {}", describe(*inner), *reason);
    }
  }
  // The loader has better words for a fault, and a device may bring operators of its own.
  const bool cannot_try = !node.subgraphs.empty() || !has_typed_inputs(node);
  if (cannot_try || node.fault || (!is_for_cpu_ && node.op == nullptr)) return std::nullopt;
  return try_alone(node, opset);
}

std::optional<std::string> SupportProbe::try_alone(const Node& node, std::int64_t opset) const {
  const std::string signature = signature_of(node, opset);
  const std::lock_guard lock(mutex_);
  const auto [first, last] = accepted_.equal_range(signature);
  if (std::any_of(first, last, [&](const auto& entry) { return entry.second == node.attributes; }))
    return std::nullopt;
  try {
    const WeightResolver no_weights;
    const RegionSession session({}, write_model(part_of(node), no_weights, {.newest_opset = opset}),
                                no_weights);
  } catch (const Error& error) {
    const bool only_lacks_kernel = error.code() == ErrorCode::Unsupported;
    if (is_for_cpu_ || !only_lacks_kernel) return error.what();
  }
  accepted_.emplace(signature, node.attributes);
  return std::nullopt;
}

}  // namespace ferrule::detail::ort
