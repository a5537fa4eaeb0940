// Resolves the names of values to edges, and makes explicit what a subgraph reads from the graphs around it.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The outer edges that the subgraphs of one node read, in the order of their first use.
class Captures {
 public:
  void add(Edge* edge) {
    if (seen_.insert(edge).second) edges_.push_back(edge);
  }
  const std::vector<Edge*>& edges() const { return edges_; }

 private:
  std::vector<Edge*> edges_;
  std::unordered_set<const Edge*> seen_;
};

/// A graph being built, and its place among the graphs around it.
class GraphFrame {
 public:
  explicit GraphFrame(Graph& graph) : graph_(graph) {}
  GraphFrame(Graph& subgraph, GraphFrame& outer, Captures& captures)
      : graph_(subgraph), outer_(&outer), captures_(&captures) {}

  Graph& graph() const { return graph_; }

  /// The edge of this graph that stands for `edge`, which belongs to `home`: this frame or one around it. A
  /// constant is copied, and any other edge is captured by each node on the way in.
  Edge* import(Edge* edge, const GraphFrame& home);

  /// Gives a subgraph an input for each of its node's captures, once that node's subgraphs are all built.
  void add_captured_inputs();

 private:
  Graph& graph_;
  GraphFrame* outer_ = nullptr;
  Captures* captures_ = nullptr;
  std::unordered_map<const Edge*, Edge*> imported_;
};

/// The names that one graph, or one call of a function, defines. A function's body shares the frame of its
/// call, and sees none of its names.
class Scope {
 public:
  /// Names that are not defined here are looked for in `outer`, which may be null.
  Scope(GraphFrame& frame, const Scope* outer) : frame_(frame), outer_(outer) {}

  /// `edge` is null for an input that a call omits. The empty name defines nothing.
  void define(std::string_view name, Edge* edge);

  /// An edge of this scope's graph, or null if the value is omitted. Absent if the name is not defined.
  std::optional<Edge*> find(std::string_view name) const;

 private:
  GraphFrame& frame_;
  const Scope* outer_;
  std::unordered_map<std::string_view, Edge*> edges_;
};

}  // namespace ferrule::detail
