// How much work a graph is when its inputs have typical sizes.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "ferrule/options.hpp"
#include "ir/graph.hpp"

namespace ferrule::detail {

class Workload {
 public:
  /// `sizes` are by the names of the inputs' open dimensions. Any other open size counts as 1. The graph is
  /// inferred with them, `while_sized` is called, and it is inferred again as it was.
  Workload(Graph& graph, const std::map<std::string, std::int64_t>& sizes, const WeightResolver& weights,
           FunctionRef<void()> while_sized);

  /// Set if a node cannot run at those sizes, and the times then mean nothing.
  const std::optional<Error>& fault() const { return fault_; }

  /// A launch, and the longer of the node's arithmetic and its reading and writing. A view is free.
  double seconds(const Node& node, const Rates& rates) const;
  double transfer_seconds(const Edge& value, const Rates& rates) const;

  /// The inputs' dimensions that counted as 1.
  const std::vector<std::string>& open_dimensions() const { return open_dimensions_; }

 private:
  void record(Graph& graph, const WeightResolver& weights);
  double bytes_of(const Node& node) const;

  std::unordered_map<const Node*, double> flops_;
  std::unordered_map<const Edge*, double> bytes_;
  std::vector<std::string> open_dimensions_;
  std::optional<Error> fault_;
};

}  // namespace ferrule::detail
