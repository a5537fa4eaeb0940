// Folding an array along any of its axes: the loop under the Reduce operators.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "providers/cpu/fold_loops.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// A plan of passes, each of which folds the middle axis of [outer, length, inner].
///
/// A pass folds pieces of a fixed length and leaves their results to the next. So a long sum is added as a
/// tree, which keeps it accurate and lets threads share it, and the tree depends on nothing but the shape.
class Reduction {
 public:
  /// For `prepare`, since it reserves scratch memory. The result must not be empty.
  Reduction(KernelContext& context, const Microkernels& simd, FoldOp op, DataType type, const Shape& shape,
            std::bitset<kMaxRank> axes);

  /// Where there is nothing to fold, the result is the operation's identity.
  void run(const KernelContext& context, const std::byte* x, std::byte* y) const;

 private:
  struct Pass {
    FoldLoops loops;
    std::int64_t outer;
    std::int64_t length;
    std::int64_t inner;
    std::int64_t piece_length;
    std::int64_t pieces;
    /// In scratch memory; the last pass writes `y` instead.
    std::size_t result = 0;
  };

  void add_passes(std::int64_t outer, std::int64_t length, std::int64_t inner);
  void fold_runs(const Pass& pass, const Threads& threads, const std::byte* x, std::byte* y) const;
  void fold_rows(const Pass& pass, const Threads& threads, const std::byte* x, std::byte* y) const;

  const Microkernels* simd_;
  FoldOp op_;
  DataType type_;
  std::int64_t width_;
  std::vector<Pass> passes_;
};

}  // namespace ferrule::detail::cpu
