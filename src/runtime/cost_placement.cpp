#include "runtime/cost_placement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/operator.hpp"
#include "runtime/min_cut.hpp"
#include "runtime/shape_nodes.hpp"

namespace ferrule::detail {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// The sides of the cut.
constexpr CutGraph::Vertex kHost = CutGraph::kSource;
constexpr CutGraph::Vertex kDevice = CutGraph::kSink;

struct Side {
  ProviderId id;
  const Rates& rates;
};

/// The best way to share a graph between the CPU and one device.
class Split {
 public:
  Split(const Graph& graph, const Workload& workload, Side cpu, Side device, Router& router)
      : workload_(workload), cpu_(cpu), device_(device), router_(router) {
    add_graph(graph);
    is_on_device_ = cut_.cheapest_cut();
  }

  double seconds() const {
    double total = 0;
    for (const Choice& choice : choices_)
      total += is_on_device_[choice.vertex] ? choice.on_device : choice.on_cpu;
    for (const Flow& flow : flows_) {
      const auto is_across = [&](CutGraph::Vertex reader) {
        return is_on_device_[reader] != is_on_device_[flow.writer];
      };
      if (std::ranges::any_of(flow.readers, is_across)) total += flow.seconds;
    }
    return total;
  }

  std::optional<double> cpu_seconds() const {
    double total = 0;
    for (const Choice& choice : choices_) total += choice.on_cpu;
    return total < kNever && left_over_ == 0 ? std::optional(total) : std::nullopt;
  }

  /// How many nodes neither side accepts.
  std::size_t left_over() const { return left_over_; }

  void follow() const {
    for (const Choice& choice : choices_) {
      const bool moves = is_on_device_[choice.vertex];
      const double here = moves ? choice.on_device : choice.on_cpu;
      const double there = moves ? choice.on_cpu : choice.on_device;
      const std::string_view name = router_.providers().get((moves ? device_ : cpu_).id).display_name();
      router_.prefer(
          *choice.node, (moves ? device_ : cpu_).id,
          here <= there
              ? fmt::format("ByCost expects {} to be faster", name)
              : fmt::format("ByCost keeps it on {}, since the transfers would cost more than it gains",
                            name));
    }
  }

 private:
  struct Choice {
    const Node* node;
    CutGraph::Vertex vertex;
    double on_cpu;
    double on_device;
  };
  /// A value, which crosses once if any reader is on the other side.
  struct Flow {
    CutGraph::Vertex writer;
    std::vector<CutGraph::Vertex> readers;
    double seconds;
  };

  double seconds_on(const Side& side, const Node& node, const Graph& graph) const {
    const Support support = router_.support(side.id, node, graph);
    if (!support.is_supported()) return kNever;
    if (!support.cost) return workload_.seconds(node, side.rates);
    const double given =
        support.cost->launch_seconds + std::max(support.cost->compute_seconds, support.cost->memory_seconds);
    if (given >= 0 && given < kNever) return given;
    fail(ErrorCode::InvalidArgument, "{} gives {} a cost of {} seconds",
         router_.providers().get(side.id).display_name(), describe(node), given);
  }

  /// A node that neither side takes is left to the priorities, and reads and gives host values here.
  CutGraph::Vertex add_node(const Node& node, const Graph& graph) {
    const double on_cpu = seconds_on(cpu_, node, graph);
    // The time of a loop is not known, so only its body is priced.
    const double on_device =
        !node.subgraphs.empty() && on_cpu < kNever ? kNever : seconds_on(device_, node, graph);
    if (on_cpu == kNever && on_device == kNever) {
      ++left_over_;
      return kHost;
    }
    const CutGraph::Vertex vertex = cut_.add_vertex();
    choices_.push_back({&node, vertex, node.subgraphs.empty() || on_cpu == kNever ? on_cpu : 0, on_device});
    cut_.add_arc(kHost, vertex, on_device);
    cut_.add_arc(vertex, kDevice, choices_.back().on_cpu);
    return vertex;
  }

  // Each direction has a vertex of its own, which any reader on the far side drags along.
  void add_flow(Flow flow) {
    if (flow.readers.empty()) return;
    const CutGraph::Vertex uploaded = cut_.add_vertex();
    const CutGraph::Vertex downloaded = cut_.add_vertex();
    cut_.add_arc(flow.writer, uploaded, flow.seconds);
    cut_.add_arc(downloaded, flow.writer, flow.seconds);
    for (const CutGraph::Vertex reader : flow.readers) {
      cut_.add_arc(uploaded, reader, kNever);
      cut_.add_arc(reader, downloaded, kNever);
    }
    flows_.push_back(std::move(flow));
  }

  // Weights are uploaded once, and shapes are computed only when they change, so neither counts.
  void add_graph(const Graph& graph) {
    const std::vector<bool> is_shape_node = find_shape_nodes(graph);
    std::vector<CutGraph::Vertex> vertices(graph.node_id_limit(), kHost);
    for (const Node* node : graph.sorted_nodes()) {
      if (!is_shape_node[node->id]) vertices[node->id] = add_node(*node, graph);
      for (const Subgraph& subgraph : node->subgraphs) add_graph(*subgraph.graph);
    }
    const bool has_memory = router_.providers().get(device_.id).memory() != nullptr;
    for (const Edge* edge : graph.edges()) {
      if (edge->is_constant() || (edge->producer != nullptr && is_shape_node[edge->producer->id])) continue;
      Flow flow{edge->producer != nullptr ? vertices[edge->producer->id] : kHost,
                {},
                workload_.transfer_seconds(*edge, device_.rates)};
      if (edge->is_output) flow.readers.push_back(kHost);
      for (const auto [reader, slot] : edge->uses) {
        if (reader->op != nullptr && reader->op->has(kReadsShapeOnly)) continue;
        const bool is_for_rule = has_memory && reader->op != nullptr && reader->op->reads_value(slot);
        flow.readers.push_back(is_for_rule ? kHost : vertices[reader->id]);
      }
      add_flow(std::move(flow));
    }
  }

  const Workload& workload_;
  Side cpu_;
  Side device_;
  Router& router_;
  CutGraph cut_;
  std::vector<Choice> choices_;
  std::vector<Flow> flows_;
  std::size_t left_over_ = 0;
  std::vector<bool> is_on_device_;
};

}  // namespace

CostEstimate route_by_cost(const Graph& graph, const Workload& workload, std::map<std::string, Rates> rates,
                           Router& router) {
  const Side cpu{router.providers().host().value(), rates.at("cpu")};
  const auto merit = [](const Split& split) { return std::pair(split.left_over(), split.seconds()); };
  std::unique_ptr<Split> best;
  for (const ProviderId id : router.providers().priority()) {
    const auto own = rates.find(std::string(router.providers().get(id).name()));
    if (id == cpu.id || own == rates.end()) continue;
    auto split = std::make_unique<Split>(graph, workload, cpu, Side{id, own->second}, router);
    if (!best || merit(*split) < merit(*best)) best = std::move(split);
  }
  best->follow();
  return {.in_use = true,
          .seconds = best->seconds(),
          .cpu_seconds = best->cpu_seconds(),
          .rates = std::move(rates),
          .open_dimensions = workload.open_dimensions()};
}

}  // namespace ferrule::detail
