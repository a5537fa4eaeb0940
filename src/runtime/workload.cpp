#include "runtime/workload.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/least_bytes.hpp"
#include "ir/operator.hpp"
#include "ops/infer.hpp"

namespace ferrule::detail {
namespace {

bool reads_a_part(const Node& node) { return node.op_type.starts_with("Gather") || node.is("Slice"); }

}  // namespace

Workload::Workload(Graph& graph, const std::map<std::string, std::int64_t>& sizes,
                   const WeightResolver& weights, FunctionRef<void()> while_sized) {
  std::vector<TypeInfo> declared;
  std::set<std::string> open;
  for (Edge* input : graph.inputs()) {
    declared.push_back(input->type);
    if (!input->type.dims) continue;
    for (Dim& dim : *input->type.dims) {
      if (dim.is_constant()) continue;
      const auto size = sizes.find(to_string(dim));
      if (size == sizes.end()) open.insert(to_string(dim));
      dim = size != sizes.end() ? size->second : 1;
    }
  }
  open_dimensions_.assign(open.begin(), open.end());
  record(graph, weights);
  if (const Error* found = first_fault(graph)) fault_ = *found;
  if (!fault_) while_sized();
  for (std::size_t i = 0; i < declared.size(); ++i) graph.inputs()[i]->type = std::move(declared[i]);
  infer_shapes(graph, weights);
}

void Workload::record(Graph& graph, const WeightResolver& weights) {
  for (Node* node : graph.sorted_nodes()) {
    const double flops = infer_node(*node, graph, weights);
    flops_[node] = std::isnan(flops) ? 0 : flops;
    for (const Subgraph& subgraph : node->subgraphs) record(*subgraph.graph, weights);
  }
  // The cap keeps every sum of times finite, for sizes that no run could have.
  for (const Edge* edge : graph.edges()) bytes_[edge] = std::min(0x1p64, least_bytes(edge->type));
}

double Workload::bytes_of(const Node& node) const {
  double written = 0;
  for (const Edge* output : node.outputs) written += output != nullptr ? bytes_.at(output) : 0;
  double read = 0;
  for (const Edge* input : node.inputs) read += input != nullptr ? bytes_.at(input) : 0;
  return written + (reads_a_part(node) ? written : read);
}

double Workload::seconds(const Node& node, const Rates& rates) const {
  if (node.op != nullptr && node.op->has(kView)) return 0;
  return rates.launch_seconds +
         std::max(flops_.at(&node) / rates.flops_per_second, bytes_of(node) / rates.bytes_per_second);
}

double Workload::transfer_seconds(const Edge& value, const Rates& rates) const {
  return rates.transfer_seconds + bytes_.at(&value) / rates.transfer_bytes_per_second;
}

}  // namespace ferrule::detail
