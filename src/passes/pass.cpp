#include "passes/pass.hpp"

#include "ir/validate.hpp"

namespace ferrule::detail {

std::vector<std::string> Pass::postconditions(const Graph& graph) const {
  std::vector<std::string> problems;
  for (Violation& violation : validate(graph)) problems.push_back(std::move(violation.message));
  return problems;
}

void run_passes(Graph& graph, const PassList& passes, const PassContext& context) {
  for (const auto& pass : passes) {
    pass->run(graph, context);
    if (!context.check) continue;
    if (const std::vector<std::string> problems = pass->postconditions(graph); !problems.empty()) {
      fail(ErrorCode::Internal, "the pass {} broke the graph:\n  {}", quote(pass->name()),
           fmt::join(problems, "\n  "));
    }
  }
  for (const Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs) run_passes(*subgraph.graph, passes, context);
  }
}

}  // namespace ferrule::detail
