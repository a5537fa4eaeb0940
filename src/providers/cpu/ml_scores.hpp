// The last steps of every classifier and regressor, from raw scores to labels and transformed scores.
#pragma once

#include <cstdint>

#include "ops/ml_models.hpp"
#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// Works in place on rows of a step's outputs, from `begin` to before `end`.
class ScoreWriter {
 public:
  ScoreWriter(ml::ScoreParams params, const Microkernels& simd) : params_(std::move(params)), simd_(simd) {}

  int64_t columns() const { return params_.columns; }
  /// [rows][columns]. The kernel stores its raw scores there.
  Tensor& scores(const KernelContext& context) const {
    return context.output(params_.is_classifier() ? 1 : 0);
  }

  void set_label(const KernelContext& context, int64_t row, int64_t winner) const;
  /// Sets the labels from the raw scores, if this is a classifier.
  void choose_labels(const KernelContext& context, int64_t begin, int64_t end) const;
  /// Derives the first class's score where it is not computed, and applies the post transform.
  void transform(const KernelContext& context, int64_t begin, int64_t end) const;

 private:
  ml::ScoreParams params_;
  const Microkernels& simd_;
};

/// The rows for one task: at most `limit`, and fewer if that gives each thread a share worth having.
/// `row_cost` is as in `Threads::for_ranges`.
int64_t scored_rows_per_task(int64_t rows, int64_t row_cost, int64_t limit, const Threads& threads);

}  // namespace ferrule::detail::cpu
