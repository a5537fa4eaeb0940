// Nodes come with the opset of their model or function, or with the newest if an expansion made them. Most
// readers do not know the newest, so the search starts from the model's.
#include "onnx/opset_choice.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "onnx/restate.hpp"

namespace ferrule::detail {
namespace {

// The first in which an initializer need not be an input.
constexpr std::int64_t kOldestIrVersion = 4;
// For a model with no node of the default domain.
constexpr std::int64_t kPlainOpset = 17;
// Nothing is known to change after it, which bounds the search whatever a file claims.
const std::int64_t kNewestKnownOpset = NodeSpec{}.opset;

/// `preferred`, then newer opsets and then older ones, as far as any node's.
std::vector<std::int64_t> candidates(std::span<const Node* const> nodes, std::int64_t preferred,
                                     std::int64_t newest) {
  std::set<std::int64_t> present = {preferred};
  for (const Node* node : nodes) present.insert(node->opset);
  std::vector<std::int64_t> order = {preferred};
  const std::int64_t start = std::clamp<std::int64_t>(preferred, 0, kNewestKnownOpset);
  for (std::int64_t opset = start + 1; opset <= std::min({*present.rbegin(), newest, kNewestKnownOpset});
       ++opset)
    order.push_back(opset);
  for (std::int64_t opset = start - 1; opset >= std::max<std::int64_t>(*present.begin(), 1); --opset)
    order.push_back(opset);
  return order;
}

std::int64_t choose_opset(std::span<const Node* const> nodes, std::int64_t preferred, std::int64_t newest) {
  std::optional<Error> first_refusal;
  for (const std::int64_t opset : candidates(nodes, std::min(preferred, newest), newest)) {
    try {
      Graph scratch;
      for (const Node* node : nodes) restate(*node, opset, scratch);
      return opset;
    } catch (const Error& error) {
      if (!first_refusal) first_refusal = error;
    }
  }
  throw Error(first_refusal.value());
}

}  // namespace

OpsetsByDomain choose_opsets(std::span<const Node* const> nodes, const WriteOptions& options) {
  std::map<std::string, std::vector<const Node*>> by_domain = {{"", {}}};
  const auto note = [&](const Node& node) {
    by_domain[std::string(canonical_domain(node.domain))].push_back(&node);
  };
  for (const Node* node : nodes) {
    note(*node);
    for (const Subgraph& subgraph : node->subgraphs) subgraph.graph->for_each_node(note);
  }
  OpsetsByDomain opsets;
  if (options.info != nullptr) {
    for (const auto& [domain, opset] : options.info->opsets) opsets.emplace(canonical_domain(domain), opset);
  }
  for (const auto& [domain, members] : by_domain) {
    const std::int64_t oldest =
        members.empty() ? kPlainOpset : std::ranges::min(members, {}, &Node::opset)->opset;
    std::int64_t& opset = opsets.try_emplace(domain, oldest).first->second;
    opset = choose_opset(members, opset, domain.empty() ? options.newest_opset : WriteOptions{}.newest_opset);
  }
  return opsets;
}

std::int64_t choose_ir_version(const OpsetsByDomain& opsets, const ModelInfo* info) {
  // Each came with the next IR version.
  constexpr std::int64_t kOpsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
  const std::int64_t opset = opsets.at("");
  const std::int64_t matching =
      kOldestIrVersion + std::ranges::count_if(kOpsets, [&](std::int64_t first) { return first <= opset; });
  if (info == nullptr) return matching;
  const auto own = info->opsets.find("ai.onnx");
  const bool has_stayed = own == info->opsets.end() || own->second == opset;
  return std::max(info->ir_version, has_stayed ? kOldestIrVersion : matching);
}

}  // namespace ferrule::detail
