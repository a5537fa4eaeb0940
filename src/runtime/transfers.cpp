#include "runtime/transfers.hpp"

#include <map>

#include "ops/operators.hpp"
#include "ops/transfer.hpp"

namespace ferrule::detail {
namespace {

/// The provider whose device holds a value; absent for the host.
using Home = std::optional<ProviderId>;

class TransferInserter {
 public:
  TransferInserter(Graph& graph, const ProviderSet& providers) : graph_(graph), providers_(providers) {}

  void run() {
    for (Edge* edge : graph_.edges()) edge->device = device_of(home_of(*edge));
    for (Node* node : graph_.sorted_nodes()) {
      if (node->op != nullptr && node->op->has(kReadsShapeOnly)) continue;
      const Home home = home_of(*node);
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->inputs[i] == nullptr) continue;
        Edge* local = copy_at(node->inputs[i], home && !node->op->reads_value(i) ? home : Home());
        if (local != node->inputs[i]) Graph::set_input(node, i, local);
      }
    }
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i) {
      Edge* local = copy_at(graph_.outputs()[i], {});
      if (local != graph_.outputs()[i]) graph_.replace_output(i, local);
    }
  }

 private:
  Home home_of(const Node& node) const {
    return node.provider && providers_.get(*node.provider).memory() ? node.provider : std::nullopt;
  }
  Home home_of(const Edge& edge) const { return edge.producer != nullptr ? home_of(*edge.producer) : Home(); }
  DeviceId device_of(Home home) const { return home ? providers_.get(*home).memory()->id() : DeviceId{}; }

  Edge* copy_at(Edge* edge, Home home) {
    const Home source = home_of(*edge);
    if (source == home) return edge;
    if (const auto known = copies_.find({edge, home}); known != copies_.end()) return known->second;
    Edge* copy = edge->is_constant() ? graph_.add_constant(edge->weight.value(), edge->name)
                 : home              ? transfer(copy_at(edge, {}), *home, "upload")
                                     : transfer(edge, source.value(), "download");
    copy->device = device_of(home);
    return copies_[{edge, home}] = copy;
  }

  Edge* transfer(Edge* edge, ProviderId provider, std::string_view verb) {
    // What a rewrite has made has no name of its own.
    if (edge->name.empty() && edge->producer != nullptr) edge->name = edge->producer->name;
    Edge* copy = graph_.add_edge(edge->name);
    copy->type = edge->type;
    copy->layout = edge->layout;
    Node* node = graph_.add_node({.op_type = "Transfer",
                                  .inputs = {edge},
                                  .domain = std::string(kFerruleDomain),
                                  .name = fmt::format("{}/{}", edge->name, verb)},
                                 {copy});
    node->op = builtin_operators().lookup(node->op_type, node->domain, node->opset);
    node->provider = provider;
    node->device = device_of(provider);
    node->origins.clear();
    return copy;
  }

  Graph& graph_;
  const ProviderSet& providers_;
  std::map<std::pair<const Edge*, Home>, Edge*> copies_;
};

class TransferKernel final : public Kernel {
 public:
  TransferKernel(const Node& node, std::shared_ptr<Device> device)
      : device_(std::move(device)), is_upload_(!is_download(node)) {}

  std::string name() const override { return is_upload_ ? "upload" : "download"; }

  // At the ends of the program, the host's side may be a caller's tensor on the device.
  void run(const KernelContext& context) const override {
    enqueue_copy(*device_, context.input(0), context.output());
  }

 private:
  std::shared_ptr<Device> device_;
  bool is_upload_;
};

}  // namespace

void insert_transfers(Graph& graph, const ProviderSet& providers) {
  TransferInserter(graph, providers).run();
}

std::unique_ptr<Kernel> make_transfer_kernel(const Node& node, std::shared_ptr<Device> device) {
  return std::make_unique<TransferKernel>(node, std::move(device));
}

}  // namespace ferrule::detail
