#include "ir/validate.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::detail {
namespace {

class Validator {
 public:
  explicit Validator(const Graph& graph) : graph_(graph), producers_(graph.edge_id_limit()) {}

  std::vector<Violation> run() && {
    for (const Node* node : graph_.nodes()) {
      check_inputs(*node);
      check_outputs(*node);
      for (const Subgraph& subgraph : node->subgraphs) check_subgraph(*node, subgraph);
    }
    check_boundary(graph_.inputs(), &Edge::is_input, "input");
    check_boundary(graph_.outputs(), &Edge::is_output, "output");
    for (const Edge* edge : graph_.edges()) {
      check_source(*edge);
      check_uses(*edge);
    }
    check_cycles();
    return std::move(violations_);
  }

 private:
  template <typename... Args>
  void report(ViolationKind kind, fmt::format_string<Args...> format, Args&&... args) {
    violations_.push_back({kind, fmt::vformat(format, fmt::make_format_args(args...))});
  }

  void check_inputs(const Node& node) {
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const Edge* edge = node.inputs[slot];
      if (edge == nullptr) continue;
      const std::size_t position = slot < node.use_positions.size() ? node.use_positions[slot] : SIZE_MAX;
      if (!graph_.contains(edge)) {
        report(ViolationKind::DeadReference, "{} reads {}, which is not in the graph", describe(node),
               quote(edge->name));
      } else if (position >= edge->uses.size() || edge->uses[position].node != &node ||
                 edge->uses[position].slot != slot) {
        report(ViolationKind::OneWayLink, "{} reads {}, which does not list it as a user", describe(node),
               quote(edge->name));
      }
    }
  }

  void check_outputs(const Node& node) {
    for (const Edge* edge : node.outputs) {
      if (edge == nullptr) continue;
      if (!graph_.contains(edge)) {
        report(ViolationKind::DeadReference, "{} writes {}, which is not in the graph", describe(node),
               quote(edge->name));
      } else {
        producers_[edge->id].push_back(&node);
      }
    }
  }

  void check_subgraph(const Node& node, const Subgraph& subgraph) {
    const auto report_inside = [&](const std::string& problem) {
      report(ViolationKind::BadSubgraph, "in {} of {}: {}", quote(subgraph.attribute), describe(node),
             problem);
    };
    if (subgraph.graph == nullptr) return report_inside("there is no graph");
    if (node.captures > std::min(node.inputs.size(), subgraph.graph->inputs().size())) {
      report_inside(fmt::format("there are too few inputs for {} captured values", node.captures));
    }
    for (const Violation& violation : validate(*subgraph.graph)) report_inside(violation.message);
  }

  void check_boundary(const std::vector<Edge*>& listed, bool Edge::* flag, std::string_view role) {
    std::vector<bool> is_listed(graph_.edge_id_limit());
    for (const Edge* edge : listed) {
      if (graph_.contains(edge)) {
        is_listed[edge->id] = true;
      } else {
        report(ViolationKind::DeadReference, "the {} {} is not in the graph", role, quote(edge->name));
      }
    }
    for (const Edge* edge : graph_.edges()) {
      if (edge->*flag != is_listed[edge->id]) {
        report(ViolationKind::OneWayLink, "{} and the graph disagree on whether it is an {}",
               quote(edge->name), role);
      }
    }
  }

  void check_source(const Edge& edge) {
    const std::vector<const Node*>& producers = producers_[edge.id];
    const std::size_t sources = producers.size() + (edge.is_input || edge.weight ? 1 : 0);
    if (sources > 1) report(ViolationKind::TwoProducers, "{} has {} sources", quote(edge.name), sources);
    if (sources == 0 && edge.is_used()) {
      report(ViolationKind::NoSource, "{} is {}, but nothing provides it", quote(edge.name),
             edge.is_output ? "an output" : "read");
    }
    if (edge.producer != nullptr && !graph_.contains(edge.producer)) {
      report(ViolationKind::DeadReference, "the producer of {} is not in the graph", quote(edge.name));
    } else if (edge.producer == nullptr ? !producers.empty()
                                        : std::ranges::count(producers, edge.producer) == 0) {
      report(ViolationKind::OneWayLink, "{} and the nodes disagree on its producer", quote(edge.name));
    }
  }

  void check_uses(const Edge& edge) {
    for (const Use& use : edge.uses) {
      if (!graph_.contains(use.node)) {
        report(ViolationKind::DeadReference, "a user of {} is not in the graph", quote(edge.name));
      } else if (use.node->input(use.slot) != &edge) {
        report(ViolationKind::OneWayLink, "{} lists {} as a user, which does not read it", quote(edge.name),
               describe(*use.node));
      }
    }
  }

  // Follows only the nodes' own lists, so that it works whatever else is broken.
  void check_cycles() {
    std::vector<std::size_t> waiting(graph_.node_id_limit());
    std::vector<std::vector<const Node*>> readers(graph_.node_id_limit());
    std::vector<const Node*> ready;
    for (const Node* node : graph_.nodes()) {
      for (const Edge* input : node->inputs) {
        if (!graph_.contains(input) || producers_[input->id].empty()) continue;
        readers[producers_[input->id].front()->id].push_back(node);
        ++waiting[node->id];
      }
      if (waiting[node->id] == 0) ready.push_back(node);
    }
    for (std::size_t next = 0; next < ready.size(); ++next) {
      for (const Node* reader : readers[ready[next]->id]) {
        if (--waiting[reader->id] == 0) ready.push_back(reader);
      }
    }
    for (const Node* node : graph_.nodes()) {
      if (waiting[node->id] > 0)
        return report(ViolationKind::Cycle, "{} depends on a cycle", describe(*node));
    }
  }

  const Graph& graph_;
  std::vector<std::vector<const Node*>> producers_;
  std::vector<Violation> violations_;
};

}  // namespace

std::vector<Violation> validate(const Graph& graph) { return Validator(graph).run(); }

}  // namespace ferrule::detail
