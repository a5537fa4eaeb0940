#include "steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace ferrule::cli {
namespace {

struct Share {
  std::string provider;
  std::size_t nodes = 0;
};

const std::string& provider_of(const std::string& node, const StepInfo& step, const Credits& credits) {
  const auto credit = is_region(step) ? credits.find(node) : credits.end();
  return credit != credits.end() ? credit->second : step.provider;
}

// Nodes that only compute shapes do no work in a run, and are left out.
std::vector<Share> shares_of(const Session& session) {
  const Credits credits = credits_of(session);
  std::map<std::string, std::set<std::string>> nodes;
  std::set<std::string> with_steps;
  for (const StepInfo& step : session.steps()) {
    with_steps.insert(step.provider);
    if (step.shape_only) continue;
    for (const std::string& node : step.nodes) nodes[provider_of(node, step, credits)].insert(node);
  }
  // A node that a rewrite made has a name that no step lists. The CPU's may have been removed altogether.
  for (const auto& [node, provider] : credits) {
    if (provider != "cpu" && !with_steps.contains(provider)) nodes[provider].insert(node);
  }
  std::vector<Share> shares;
  shares.reserve(nodes.size());
  for (const auto& [provider, names] : nodes) shares.push_back({provider, names.size()});
  std::ranges::stable_sort(shares, std::greater{}, &Share::nodes);
  return shares;
}

std::pair<std::string, std::string> ends_of(const StepInfo& transfer) {
  const std::string host = to_string(DeviceId{});
  const std::string device = to_string(transfer.device);
  return transfer.kernel == "upload" ? std::pair(host, device) : std::pair(device, host);
}

std::string enumerate(const std::vector<std::string>& items) {
  if (items.size() < 2) return fmt::to_string(fmt::join(items, ""));
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

}  // namespace

// A user's operator may be called Transfer too, but it stands for a node of the model.
bool is_transfer(const StepInfo& step) { return step.op_type == "Transfer" && step.nodes.empty(); }

bool is_region(const StepInfo& step) { return step.op_type == "Region" && step.provider != "cpu"; }

Credits credits_of(const Session& session) {
  Credits credits;
  for (const NodePlacement& entry : session.placement()) credits[entry.node] = entry.provider;
  return credits;
}

std::string describe_leftovers(const StepInfo& step, const Credits& credits) {
  std::map<std::string, std::size_t> counts;
  for (const std::string& node : step.nodes) ++counts[provider_of(node, step, credits)];
  counts.erase(step.provider);
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [provider, count] : counts)
    parts.push_back(fmt::format("{} on {}", format_plural(count, "node"), provider));
  return enumerate(parts);
}

std::string route_of(const StepInfo& transfer) {
  const auto [from, to] = ends_of(transfer);
  return fmt::format("{} -> {}", from, to);
}

Json transfer_to_json(const StepInfo& transfer, std::size_t index) {
  const auto [from, to] = ends_of(transfer);
  const StepInput& value = transfer.inputs.at(0);
  return {{"step", index}, {"value", value.name}, {"type", value.type}, {"from", from}, {"to", to}};
}

std::string describe_providers(const Session& session) {
  const std::vector<Share> shares = shares_of(session);
  if (shares.size() < 2) return shares.empty() ? session.provider() : shares.front().provider;
  std::vector<std::string> parts;
  parts.reserve(shares.size());
  for (const auto& [provider, nodes] : shares)
    parts.push_back(fmt::format("{} ({})", provider, format_plural(nodes, "node")));
  return enumerate(parts);
}

std::string describe_hardware(const Session& session) {
  std::vector<std::string> parts;
  for (const auto& [provider, hardware] : session.hardware())
    parts.push_back(fmt::format("{}: {}", provider, hardware));
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string describe_losses(const Session& session) {
  std::vector<std::string> names;
  for (const FallbackEvent& event : session.fallback_events()) names.push_back(event.provider);
  return enumerate(names);
}

std::string describe_cuda_graph(const Session& session) {
  const CudaGraphStatus status = session.cuda_graph();
  return status.in_use ? "in use" : "not in use: " + status.reason;
}

Json providers_to_json(const Session& session) {
  const CudaGraphStatus graph = session.cuda_graph();
  Json report = {{"provider", session.provider()},
                 {"hardware", session.hardware()},
                 {"nodes_by_provider", Json::object()},
                 {"fallback_events", Json::array()},
                 {"cuda_graph", {{"in_use", graph.in_use}, {"reason", graph.reason}}}};
  for (const auto& [provider, nodes] : shares_of(session)) report["nodes_by_provider"][provider] = nodes;
  for (const auto& [provider, error] : session.fallback_events())
    report["fallback_events"].push_back({{"provider", provider}, {"error", error}});
  return report;
}

}  // namespace ferrule::cli
