#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/shape_context.hpp"
#include "runtime/workspace.hpp"

namespace ferrule::detail {

/// Keeps a frame's types, its kernels' plans and its memory in line with what each segment watches.
class Reshaper {
 public:
  Reshaper(const Program& program, Frame& frame, Workspace& workspace);

  bool is_stale(std::size_t segment) const;
  /// Runs the segment's rules and shape steps, prepares its kernels and makes room for its values. After an
  /// error the segment is stale.
  void reshape(std::size_t segment);

  /// The steps of a shaped segment that have work in a run.
  std::span<const std::size_t> active_steps(std::size_t segment) const { return segments_[segment].active; }
  double flops(std::size_t step) const { return flops_[step]; }

  /// Has the step's rule check its present inputs, and returns the types of its outputs.
  std::span<const TypeInfo> call_rule(std::size_t index);

 private:
  struct SegmentState {
    bool is_shaped = false;
    /// What the watched slots held when it was.
    std::vector<Shape> shapes;
    std::vector<Tensor> values;
    std::vector<std::size_t> active;
  };

  /// Returns whether the step has work in a run.
  bool reshape_step(std::size_t index);
  void apply_rule(std::size_t index);

  const Program& program_;
  Frame& frame_;
  Workspace& workspace_;
  std::vector<SegmentState> segments_;
  std::vector<double> flops_;

  // Kept between calls of the shape rules, for their capacity.
  std::vector<TypeInfo> rule_types_;
  std::vector<RuleInput> rule_inputs_;
  std::vector<TypeInfo> rule_outputs_;
};

}  // namespace ferrule::detail
