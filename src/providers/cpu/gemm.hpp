// Matrix products on the micro-kernel: packing the right operand, blocking for the caches, and tasks.
#pragma once

#include "base/arithmetic.hpp"
#include "base/thread_pool.hpp"
#include "providers/cpu/simd/arguments.hpp"

namespace ferrule::detail::cpu {

/// Element (k, n) is `data[k * depth_stride + n * column_stride]`. It need not be aligned even for a float.
struct StridedMatrix {
  const float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;
};

/// A right operand as [panels][depth][panel_width].
struct PackedMatrix {
  const float* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
};

/// How a product's operands are held. Bfloat16 comes in pairs that are neighbours in depth.
enum class Operands : std::uint8_t {
  Floats,
  /// The right one is widened block by block. Its depth counts floats.
  RightPairs,
  /// Its depth counts pairs.
  Pairs,
  /// The same for the matrix unit, with zeros up to whole tiles in depth.
  TilePairs,
  /// The right one is float16 in the order of floats, and is widened block by block.
  RightHalves,
};

inline bool is_widened(Operands operands) {
  return operands == Operands::RightPairs || operands == Operands::RightHalves;
}

/// The floats that a packed matrix takes.
inline int64_t packed_size(const Microkernels& simd, int64_t depth, int64_t columns) {
  return checked_mul(depth, round_up(columns, simd.panel_width));
}

/// Writes `matrix` as rows of a packed matrix that is `packed_depth` deep, from the row at `packed` on.
void pack_rows(const Microkernels& simd, const StridedMatrix& matrix, float* packed, int64_t packed_depth);

inline PackedMatrix pack(const Microkernels& simd, const StridedMatrix& matrix, float* packed) {
  pack_rows(simd, matrix, packed, matrix.depth);
  return {packed, matrix.depth, matrix.columns};
}

/// Rounds one packed panel to pairs.
void pair_rows(const Microkernels& simd, const float* panel, int64_t depth, float* pairs);

/// The floats that a thread needs for a right operand that is widened. `piece` is the length of a row's
/// pieces, if it has several.
int64_t widening_size(const Microkernels& simd, int64_t piece = 0);

/// c = epilogue(a * b), or with `accumulate`, the sums start from c in place of the bias.
struct MatrixProduct {
  RowSource a;
  int64_t rows = 0;
  PackedMatrix b;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue{};
  bool accumulate = false;
  Operands operands = Operands::Floats;
  /// For a right operand that is widened. With pairs, the rows must be of one piece.
  float* widened = nullptr;
};

/// `epilogue` for a part of the result that starts `offset` elements in, at this column.
inline Epilogue shifted(Epilogue epilogue, int64_t offset, int64_t column) {
  if (epilogue.bias != nullptr) epilogue.bias += column;
  if (epilogue.residual != nullptr) epilogue.residual += offset;
  return epilogue;
}

/// Computes the columns of some panels on this thread. The rows should be few enough to stay in the cache.
void multiply_panels(const Microkernels& simd, const MatrixProduct& product, int64_t first_panel,
                     int64_t last_panel);

inline void multiply(const Microkernels& simd, const MatrixProduct& product) {
  multiply_panels(simd, product, 0, ceil_div(product.b.columns, simd.panel_width));
}

/// Cuts a batch of equal products into tasks. No sum is split, so the cut has no effect on the result.
class GemmTiling {
 public:
  struct Task {
    int64_t item;
    int64_t first_row;
    int64_t rows;
    int64_t first_panel;
    int64_t last_panel;
  };

  /// Tasks start at multiples of `step` rows, and have about `most` at most.
  struct RowBlocks {
    int64_t step;
    int64_t most;

    static RowBlocks for_vectors(int64_t depth);
    static RowBlocks for_tiles(int64_t depth);
  };

  GemmTiling() = default;
  GemmTiling(const Microkernels& simd, int64_t batch, int64_t rows, int64_t depth, int64_t columns,
             const Threads& threads, RowBlocks blocks);
  GemmTiling(const Microkernels& simd, int64_t batch, int64_t rows, int64_t depth, int64_t columns,
             const Threads& threads)
      : GemmTiling(simd, batch, rows, depth, columns, threads, RowBlocks::for_vectors(depth)) {}

  int64_t task_count() const { return batch_ * row_blocks_ * column_blocks_; }
  Task task(int64_t index) const;
  /// The most rows in a task.
  int64_t max_rows() const { return ceil_div(ceil_div(rows_, row_step_), row_blocks_) * row_step_; }

 private:
  int64_t batch_ = 0;
  int64_t rows_ = 0;
  int64_t row_step_ = 1;
  int64_t panels_ = 0;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace ferrule::detail::cpu
