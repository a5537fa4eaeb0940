#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace ferrule::detail {

/// Which steps of a segment must wait for which, when they run at once. Every edge follows the program's
/// order. Shape steps are no part of it.
///
/// A segment's steps are split into chains, in which each step is a descendant of the one before. Chains
/// answer who precedes whom in constant time, and each plans its own host memory as if it ran alone. Their
/// number is capped, by adding edges where the graph is far wider than the threads, so building takes time in
/// proportion to the graph.
class StepGraph {
 public:
  StepGraph(const Program& program, std::size_t threads);

  std::span<const std::size_t> successors(std::size_t step) const { return vertices_[step].successors; }
  std::size_t predecessor_count(std::size_t step) const { return vertices_[step].predecessor_count; }

  /// Counted from 0 in each segment.
  std::size_t chain(std::size_t step) const { return vertices_[step].chain; }
  std::size_t chain_count(std::size_t segment) const { return chains_[segment].size(); }

  /// Whether every other step that reads the slot has ended when this one begins.
  bool is_last_reader(std::size_t step, SlotId slot) const;
  /// The steps of the chain that come after the result begin when nothing uses the slot any more.
  std::size_t last_step(SlotId slot, std::size_t segment, std::size_t chain) const;

 private:
  using Chain = std::vector<std::size_t>;
  struct Vertex {
    std::vector<std::size_t> successors;
    std::size_t predecessor_count = 0;
    std::size_t chain = 0;
    /// The steps on the longest path that ends here.
    std::size_t depth = 0;
    /// For each chain, one past its last step that is this one or an ancestor.
    std::vector<std::uint32_t> reach;
  };

  void add_segment(const Program& program, const Segment& segment);
  void add_edge(std::size_t from, std::size_t to);
  void join_chain(std::size_t step);
  bool precedes(std::size_t first, std::size_t second) const;

  std::size_t max_chains_;
  std::vector<Vertex> vertices_;
  /// By segment.
  std::vector<std::vector<Chain>> chains_;
  /// For each slot in the arena, the steps that write or read its elements.
  std::vector<std::vector<std::size_t>> users_;
};

/// A device's queue serves one thread, and a dynamic step may call the user's code or run a nested program.
inline bool needs_calling_thread(const Step& step) {
  return step.memory != kHostMemory || step.kind == StepKind::Dynamic;
}

}  // namespace ferrule::detail
