#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <tuple>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

Json step_to_json(const StepInfo& step) {
  return {{"name", step.name},
          {"op_type", step.op_type},
          {"kernel", step.kernel},
          {"provider", step.provider},
          {"device", to_string(step.device)},
          {"nodes", step.nodes},
          {"outputs", step.outputs},
          {"shape_only", step.shape_only},
          {"parent", step.parent ? Json(*step.parent) : Json()}};
}

Json session_to_json(const Session& session) {
  Json report = {{"provider", session.provider()},
                 {"intra_threads", session.intra_threads()},
                 {"steps", Json::array()},
                 {"placement", Json::array()},
                 {"fallback_events", Json::array()}};
  for (const StepInfo& step : session.steps()) report["steps"].push_back(step_to_json(step));
  for (const auto& [node, op_type, provider, declined] : session.placement()) {
    report["placement"].push_back(
        {{"node", node}, {"op_type", op_type}, {"provider", provider}, {"declined", declined}});
  }
  for (const auto& [provider, error] : session.fallback_events()) {
    report["fallback_events"].push_back({{"provider", provider}, {"error", error}});
  }
  return report;
}

std::size_t depth_of(const StepInfo& step, const std::vector<StepInfo>& steps) {
  return step.parent ? 1 + depth_of(steps[*step.parent], steps) : 0;
}

void print_steps(const std::vector<StepInfo>& steps) {
  Table table("Steps", "><<<<<");
  table.add({"#", "operator", "kernel", "provider", "outputs", "nodes of the model"});
  for (std::size_t index = 0; const StepInfo& step : steps) {
    table.add({fmt::to_string(index++), std::string(2 * depth_of(step, steps), ' ') + step.op_type,
               step.shape_only ? step.kernel + " (when shapes change)" : step.kernel, step.provider,
               fmt::to_string(fmt::join(step.outputs, " ")),
               step.nodes.empty() ? "(added)" : fmt::to_string(fmt::join(step.nodes, " + "))});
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
    table.add({provider, op_type, nodes.front() + others, reason});
  }
  table.print();
}

}  // namespace

void explain_command(const Request& request) {
  const Session session(request.model, request.options);
  if (request.json) return print_json(session_to_json(session));

  print_steps(session.steps());
  print_declined(session.placement());
  Table lost("Providers lost", "<<");
  for (const auto& [provider, error] : session.fallback_events()) lost.add({provider, error});
  lost.print();
  Table summary("Session", "<<");
  summary.add({"provider", session.provider()});
  summary.add({"threads", fmt::to_string(session.intra_threads())});
  summary.print();
}

}  // namespace ferrule::cli
