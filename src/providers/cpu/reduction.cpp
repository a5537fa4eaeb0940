#include "providers/cpu/reduction.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The longest piece of a contiguous run. Spread over a vector's lanes, it makes short chains of additions.
constexpr std::int64_t kMaxRunPiece = 2048;

/// Columns in one task: few enough to give a single image several tasks, yet whole cache lines of any type.
constexpr std::int64_t kColumnsPerTask = 256;

/// What folds the results of a pass of `op`.
FoldOp continuation(FoldOp op) {
  return op == FoldOp::SumOfMagnitudes || op == FoldOp::SumOfSquares ? FoldOp::Sum : op;
}

}  // namespace

Reduction::Reduction(KernelContext& context, const Microkernels& simd, FoldOp op, DataType type,
                     const Shape& shape, std::bitset<kMaxRank> axes)
    : simd_(&simd), op_(op), type_(type), width_(byte_width(type)) {
  if (shape.element_count() == 0) {
    std::int64_t results = 1;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) results *= axes[axis] ? 1 : shape[axis];
    add_passes(results, 0, 1);
    return;
  }
  // From the last axis to the first, neighbours that are both folded are folded together.
  std::int64_t inner = 1;
  for (std::size_t end = shape.rank(); end > 0;) {
    std::int64_t length = 1;
    for (; end > 0 && (axes[end - 1] || shape[end - 1] == 1); --end) length *= shape[end - 1];
    if (length > 1) add_passes(shape.element_count(0, end), length, inner);
    if (end > 0) inner *= shape[--end];
  }
  // With nothing to fold, each element must still become its magnitude or its square.
  if (passes_.empty()) add_passes(1, 1, inner);

  for (Pass& pass : std::span(passes_).first(passes_.size() - 1)) {
    pass.result = context.reserve_scratch<std::byte>(pass.outer * pass.pieces * pass.inner * width_);
  }
}

void Reduction::add_passes(std::int64_t outer, std::int64_t length, std::int64_t inner) {
  const std::int64_t piece_length = inner == 1 ? kMaxRunPiece : kMaxFoldedRows;
  do {
    const std::int64_t pieces = std::max<std::int64_t>(ceil_div(length, piece_length), 1);
    const FoldLoops loops = fold_loops(passes_.empty() ? op_ : continuation(op_), type_);
    passes_.push_back({loops, outer, length, inner, std::min(length, piece_length), pieces});
    length = pieces;
  } while (length > 1);
}

void Reduction::run(const KernelContext& context, const std::byte* x, std::byte* y) const {
  for (const Pass& pass : passes_) {
    std::byte* result = &pass == &passes_.back() ? y : context.scratch<std::byte>(pass.result);
    if (pass.inner == 1) {
      fold_runs(pass, context.threads(), x, result);
    } else {
      fold_rows(pass, context.threads(), x, result);
    }
    x = result;
  }
}

void Reduction::fold_runs(const Pass& pass, const Threads& threads, const std::byte* x, std::byte* y) const {
  threads.for_ranges(
      pass.outer * pass.pieces, pass.piece_length + 1, [&](std::int64_t begin, std::int64_t end) {
        if (pass.pieces == 1) {
          pass.loops.runs(*simd_, x + begin * pass.length * width_, pass.length, y + begin * width_,
                          end - begin);
          return;
        }
        for (std::int64_t piece = begin; piece < end; ++piece) {
          const std::int64_t first = piece % pass.pieces * pass.piece_length;
          pass.loops.runs(*simd_, x + (piece / pass.pieces * pass.length + first) * width_,
                          std::min(pass.piece_length, pass.length - first), y + piece * width_, 1);
        }
      });
}

void Reduction::fold_rows(const Pass& pass, const Threads& threads, const std::byte* x, std::byte* y) const {
  const std::int64_t blocks = ceil_div(pass.inner, kColumnsPerTask);
  const std::int64_t task_cost = pass.piece_length * std::min(pass.inner, kColumnsPerTask);
  threads.for_ranges(pass.outer * pass.pieces * blocks, task_cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t piece = task / blocks;
      const std::int64_t column = task % blocks * kColumnsPerTask;
      const std::int64_t first = piece % pass.pieces * pass.piece_length;
      const std::int64_t row = piece / pass.pieces * pass.length + first;
      pass.loops.rows(*simd_, x + (row * pass.inner + column) * width_,
                      std::min(pass.piece_length, pass.length - first), pass.inner,
                      y + (piece * pass.inner + column) * width_,
                      std::min(kColumnsPerTask, pass.inner - column));
    }
  });
}

}  // namespace ferrule::detail::cpu
