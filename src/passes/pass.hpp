#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/pass_context.hpp"

namespace ferrule::detail {

/// Rewrites one graph, in time that is linear in its size or nearly so. It keeps the types of edges true.
class Pass {
 public:
  virtual ~Pass() = default;

  virtual std::string_view name() const = 0;
  virtual void run(Graph& graph, const PassContext& context) const = 0;
  /// What is wrong with a graph that the pass has left. By default, the violations that `validate` finds.
  virtual std::vector<std::string> postconditions(const Graph& graph) const;
};

using PassList = std::vector<std::shared_ptr<const Pass>>;

/// Runs the passes in order on the graph, and then on each subgraph. With `context.check`, a broken
/// postcondition is an `Internal` error that names the pass.
void run_passes(Graph& graph, const PassList& passes, const PassContext& context);

}  // namespace ferrule::detail
