#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>

#include "commands.hpp"
#include "costs.hpp"
#include "ferrule/ferrule.hpp"
#include "picture.hpp"
#include "steps.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

Json to_json(const std::optional<std::size_t>& index) { return index ? Json(*index) : Json(); }

Json step_to_json(const StepInfo& step) {
  Json inputs = Json::array();
  for (const StepInput& input : step.inputs)
    inputs.push_back({{"name", input.name}, {"type", input.type}, {"step", to_json(input.step)}});
  return {{"name", step.name},
          {"op_type", step.op_type},
          {"kernel", step.kernel},
          {"provider", step.provider},
          {"device", to_string(step.device)},
          {"nodes", step.nodes},
          {"outputs", step.outputs},
          {"shape_only", step.shape_only},
          {"parent", to_json(step.parent)},
          {"inputs", inputs},
          {"graph_outputs", step.graph_outputs}};
}

Json session_to_json(const Session& session) {
  Json report = providers_to_json(session);
  report.update({{"intra_threads", session.intra_threads()},
                 {"cost_estimate", estimate_to_json(session.cost_estimate())},
                 {"packed_weights",
                  {{"in_use", session.packed_weights().in_use}, {"reason", session.packed_weights().reason}}},
                 {"steps", Json::array()},
                 {"transfers", Json::array()},
                 {"placement", Json::array()}});
  for (std::size_t index = 0; const StepInfo& step : session.steps()) {
    report["steps"].push_back(step_to_json(step));
    if (is_transfer(step)) report["transfers"].push_back(transfer_to_json(step, index));
    ++index;
  }
  for (const auto& [node, op_type, provider, declined] : session.placement()) {
    report["placement"].push_back(
        {{"node", node}, {"op_type", op_type}, {"provider", provider}, {"declined", declined}});
  }
  return report;
}

std::size_t depth_of(const StepInfo& step, const std::vector<StepInfo>& steps) {
  return step.parent ? 1 + depth_of(steps[*step.parent], steps) : 0;
}

// A region can hold a whole model; --json lists its nodes.
std::string nodes_of(const StepInfo& step) {
  if (step.nodes.empty()) return "(added)";
  if (is_region(step) && step.nodes.size() > 2)
    return fmt::format("{} + {} more + {}", step.nodes.front(), step.nodes.size() - 2, step.nodes.back());
  return fmt::to_string(fmt::join(step.nodes, " + "));
}

void print_steps(const std::vector<StepInfo>& steps) {
  Table table("Steps", "><<<<<");
  table.add({"#", "operator", "kernel", "provider", "outputs", "nodes of the model"});
  for (std::size_t index = 0; const StepInfo& step : steps) {
    table.add({fmt::to_string(index++), std::string(2 * depth_of(step, steps), ' ') + step.op_type,
               step.shape_only ? step.kernel + " (when shapes change)" : step.kernel, step.provider,
               fmt::to_string(fmt::join(step.outputs, " ")), nodes_of(step)});
  }
  table.print();
}

/// Such as "Conv 53, Relu 49, Gemm 1".
std::string operators_of(const StepInfo& region, const std::map<std::string, std::string>& op_types) {
  std::map<std::string, std::size_t> counts;
  for (const std::string& node : region.nodes) {
    if (const auto found = op_types.find(node); found != op_types.end()) ++counts[found->second];
  }
  std::vector<std::pair<std::string, std::size_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, [](const auto& a, const auto& b) { return a.second > b.second; });
  std::string text;
  for (const auto& [op_type, count] : ranked)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", op_type, count);
  return text;
}

void print_regions(const std::vector<StepInfo>& steps, const std::vector<NodePlacement>& placement,
                   const Credits& credits) {
  std::map<std::string, std::string> op_types;
  for (const NodePlacement& node : placement) op_types[node.node] = node.op_type;
  Table table("Regions", "><<<");
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const StepInfo& step = steps[index];
    if (!is_region(step)) continue;
    const std::string leftovers = describe_leftovers(step, credits);
    table.add({fmt::to_string(index), fmt::format("{} on {}", step.provider, to_string(step.device)),
               format_plural(step.nodes.size(), "node") + (leftovers.empty() ? "" : ", with " + leftovers),
               operators_of(step, op_types)});
  }
  table.print();
}

void print_transfers(const std::vector<StepInfo>& steps) {
  Table table("Transfers", "><<<");
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const StepInfo& step = steps[index];
    if (is_transfer(step))
      table.add({fmt::to_string(index), route_of(step), step.inputs.at(0).name, step.inputs.at(0).type});
  }
  table.print();
}

// A provider that lacks an operator declines every node of it, and one line says as much as a hundred.
void print_declined(const std::vector<NodePlacement>& placement) {
  std::map<std::tuple<std::string, std::string, std::string>, std::vector<std::string>> groups;
  for (const NodePlacement& node : placement) {
    for (const auto& [provider, reason] : node.declined)
      groups[{provider, node.op_type, reason}].push_back(node.node);
  }
  Table table("Declined", "<<<<");
  for (const auto& [key, nodes] : groups) {
    const auto& [provider, op_type, reason] = key;
    const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    table.add_with_lines({provider, op_type, nodes.front() + others}, reason);
  }
  table.print();
}

}  // namespace

void explain_command(const Request& request, bool dot) {
  const Session session = load_session(request);
  if (request.json) return print_json(session_to_json(session));
  const std::vector<StepInfo> steps = session.steps();
  const Credits credits = credits_of(session);
  if (dot) return fmt::print("{}", to_dot(steps, credits));

  const std::vector<NodePlacement> placement = session.placement();
  print_steps(steps);
  print_regions(steps, placement, credits);
  print_transfers(steps);
  print_declined(placement);
  if (std::holds_alternative<ByCost>(request.options.placement)) print_costs(session.cost_estimate());
  Table lost("Providers lost", "<<");
  for (const auto& [provider, error] : session.fallback_events()) lost.add_with_lines({provider}, error);
  lost.print();
  Table summary("Session", "<<");
  summary.add({"provider", describe_providers(session)});
  if (!session.hardware().empty()) summary.add({"hardware", describe_hardware(session)});
  summary.add({"threads", fmt::to_string(session.intra_threads())});
  if (const PackedWeightsStatus packed = session.packed_weights();
      session.info().metadata.contains("ferrule.packed_weights"))
    summary.add({"packed weights", packed.in_use ? "mapped" : "packed again: " + packed.reason});
  summary.add({"CUDA graph", describe_cuda_graph(session)});
  summary.print();
}

}  // namespace ferrule::cli
