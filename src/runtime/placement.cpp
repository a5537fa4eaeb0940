#include "runtime/placement.hpp"

#include <algorithm>
#include <map>

#include "runtime/shape_nodes.hpp"

namespace ferrule::detail {
namespace {

/// The names of the nodes that no provider took, by the reasons given.
using Refusals = std::map<std::string, std::vector<std::string>>;

[[noreturn]] void throw_unsupported(const Refusals& refusals) {
  constexpr std::size_t kNamesShown = 3;
  std::size_t total = 0;
  std::string lines;
  for (const auto& [reasons, nodes] : refusals) {
    total += nodes.size();
    const auto shown = std::span(nodes).first(std::min(nodes.size(), kNamesShown));
    const std::string rest =
        nodes.size() > shown.size() ? fmt::format(" and {} more", nodes.size() - shown.size()) : "";
    lines += fmt::format("  {} ({}{})\n", reasons, fmt::join(shown, ", "), rest);
  }
  if (lines.find("com.microsoft::Q") != std::string::npos ||
      lines.find("com.microsoft::DynamicQuantize") != std::string::npos)
    lines +=
        "ONNX Runtime's quantizer writes only standard operators with quantize_static and QuantFormat.QDQ.\n";
  fail(ErrorCode::Unsupported,
       "{} of the model's nodes cannot run:\n{}Export the model without them, or supply them with "
       "the option custom_operators in Python or C++, under exactly these names.",
       total, lines);
}

class Placer {
 public:
  explicit Placer(const ProviderSet& providers) : providers_(providers) {}

  void place(const Graph& graph) {
    const std::vector<bool> is_shape_node = find_shape_nodes(graph);
    const std::optional<ProviderId> host = providers_.host();
    for (Node* node : graph.sorted_nodes()) {
      place(*node, host && is_shape_node[node->id] ? std::span(&*host, 1) : providers_.priority());
      for (const Subgraph& subgraph : node->subgraphs) place(*subgraph.graph);
    }
  }

  std::vector<NodePlacement> finish() && {
    if (!refusals_.empty()) throw_unsupported(refusals_);
    return std::move(placements_);
  }

 private:
  void place(Node& node, std::span<const ProviderId> candidates) {
    NodePlacement placement{node.name, node.op_type, {}, {}};
    std::vector<std::string> reasons;
    for (const ProviderId id : candidates) {
      const Provider& provider = providers_.get(id);
      const Support support = provider.supports(node);
      if (support.decline_reason) {
        placement.declined.emplace(provider.name(), *support.decline_reason);
        reasons.push_back(fmt::format("{}: {}", provider.display_name(), *support.decline_reason));
        continue;
      }
      node.provider = id;
      node.device = provider.device();
      for (Edge* output : node.outputs) {
        if (output != nullptr) output->device = node.device;
      }
      placement.provider = provider.name();
      placements_.push_back(std::move(placement));
      return;
    }
    refusals_[fmt::format("{}", fmt::join(reasons, "; "))].push_back(quote(node.name));
  }

  const ProviderSet& providers_;
  std::vector<NodePlacement> placements_;
  Refusals refusals_;
};

}  // namespace

std::vector<NodePlacement> place_nodes(Graph& graph, const ProviderSet& providers) {
  Placer placer(providers);
  placer.place(graph);
  return std::move(placer).finish();
}

}  // namespace ferrule::detail
