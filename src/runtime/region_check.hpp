#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "ferrule/value.hpp"
#include "ir/graph.hpp"

namespace ferrule::detail {

/// Applies Ferrule's shape rules to the inputs of a region. Another runtime may read past the end of an
/// operand that does not broadcast, or report it like a failure of its own, which would cost it its place.
///
/// A refusal is the `InvalidModel` error of the rule. Several threads may check at once.
class RegionCheck {
 public:
  /// Keeps of the graph's weights only those that a rule reads, and does not depend on their files.
  RegionCheck(std::unique_ptr<Graph> graph, const WeightResolver& weights);

  /// It takes one look-up for shapes that have passed lately.
  void check_shapes(std::span<const Value* const> inputs) const;
  /// Follows the elements of small integer inputs too, such as the target of a Reshape.
  void check_contents(std::span<const Value* const> inputs) const;

 private:
  void infer(std::span<const Value* const> inputs, bool with_contents) const;

  std::unique_ptr<const Graph> graph_;
  mutable std::mutex mutex_;
  /// For each input, the rank and then the sizes.
  mutable std::set<Ints> passed_;
};

}  // namespace ferrule::detail
