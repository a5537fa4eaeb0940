#include "providers/cpu/gemm.hpp"

#include <algorithm>
#include <cstring>

#include "base/buffer.hpp"
#include "base/float16.hpp"
#include "providers/cpu/simd/tiles.hpp"

namespace ferrule::detail::cpu {
namespace {

// These bound a block of the left operand, which stays in the second-level cache while the panels stream by.
constexpr int64_t kMaxDepth = 512;
constexpr int64_t kBlockFloats = 64 * 1024;
constexpr int64_t kMaxRows = 240;
// With few rows, a product waits for its weights. It gets them sooner if a panel's block stays in the
// first-level cache, since reading that again competes with the prefetches.
constexpr int64_t kFewRows = 64;
constexpr int64_t kShallowBlockFloats = 8 * 1024;
// Multiply-adds below which a task is not worth handing to another thread.
constexpr double kMinTaskWork = 64 * 1024;
constexpr int64_t kTasksPerThread = 4;

void pack_panel(const Microkernels& simd, const StridedMatrix& matrix, float* panel) {
  const int64_t width = simd.panel_width;
  // Untyped, since weights in a file lie at any alignment.
  const auto at = [&](int64_t k, int64_t n) -> const void* {
    return matrix.data + k * matrix.depth_stride + n * matrix.column_stride;
  };
  if (matrix.columns < width) std::fill_n(panel, matrix.depth * width, 0.0F);
  if (matrix.column_stride == 1) {
    // The rows lie too far apart for the hardware to predict.
    constexpr int64_t kRowsAhead = 8;
    for (int64_t k = 0; k < matrix.depth; ++k) {
      const float* ahead = matrix.data + std::min(k + kRowsAhead, matrix.depth - 1) * matrix.depth_stride;
      for (int64_t n = 0; n < matrix.columns; n += kAlignment / sizeof(float)) __builtin_prefetch(ahead + n);
      std::memcpy(panel + k * width, at(k, 0), static_cast<std::size_t>(matrix.columns) * sizeof(float));
    }
  } else if (matrix.depth_stride == 1) {
    simd.transpose(matrix.data, matrix.column_stride, panel, width, matrix.columns, matrix.depth);
  } else {
    for (int64_t k = 0; k < matrix.depth; ++k) {
      for (int64_t n = 0; n < matrix.columns; ++n)
        std::memcpy(panel + k * width + n, at(k, n), sizeof(float));
    }
  }
}

void multiply_on_tiles(const TileKernels& tiles, const MatrixProduct& product, int64_t first_panel,
                       int64_t last_panel) {
  const auto store = [&](const TileSums& sums) {
    tiles.store_sums(sums, product.epilogue, product.c, product.c_stride);
  };
  tiles.multiply_pairs({product.a.data, product.a.stride, product.rows, product.b.depth, product.b.data,
                        product.b.columns, first_panel, last_panel, store});
}

/// The size of equal parts of `total`, none of them above `limit`.
int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

}  // namespace

void pack_rows(const Microkernels& simd, const StridedMatrix& matrix, float* packed, int64_t packed_depth) {
  if (matrix.depth == 0) return;
  for (int64_t column = 0; column < matrix.columns; column += simd.panel_width) {
    StridedMatrix part = matrix;
    part.data += column * matrix.column_stride;
    part.columns = std::min(simd.panel_width, matrix.columns - column);
    pack_panel(simd, part, packed + column * packed_depth);
  }
}

void pair_rows(const Microkernels& simd, const float* panel, int64_t depth, float* pairs) {
  const int64_t width = simd.panel_width;
  for (int64_t k = 0; k < depth; k += 2, panel += 2 * width, pairs += width) {
    const float* second = k + 1 < depth ? panel + width : panel;
    const std::uint32_t kept = k + 1 < depth ? ~0U : 0xFFFFU;
    for (int64_t n = 0; n < width; ++n) {
      const std::uint32_t pair =
          (std::uint32_t{BFloat16::from(second[n]).bits} << 16U | BFloat16::from(panel[n]).bits) & kept;
      std::memcpy(pairs + n, &pair, sizeof(pair));
    }
  }
}

int64_t widening_size(const Microkernels& simd, int64_t piece) {
  return std::max(kMaxDepth, piece) * simd.panel_width;
}

void multiply_panels(const Microkernels& simd, const MatrixProduct& product, int64_t first_panel,
                     int64_t last_panel) {
  if (product.operands == Operands::TilePairs)
    return multiply_on_tiles(*simd.tiles, product, first_panel, last_panel);
  const int64_t width = simd.panel_width;
  const PackedMatrix& b = product.b;
  const bool widens = is_widened(product.operands);
  const bool has_pairs = product.operands == Operands::RightPairs;
  const int64_t stored_depth = has_pairs ? round_up(b.depth, 2) : b.depth;
  const int64_t row_size = widens ? width / 2 : width;
  const auto block_at = [&](int64_t panel, int64_t k) {
    return b.data + (panel * stored_depth + k) * row_size;
  };
  const int64_t max_depth =
      product.rows <= kFewRows ? std::min(kShallowBlockFloats / width, kMaxDepth) : kMaxDepth;
  // A row with several pieces is cut between them, and a row with one inside it.
  const int64_t piece = b.depth / product.a.taps;
  const int64_t block =
      product.a.taps > 1
          ? even_part(product.a.taps, std::max<int64_t>(max_depth / std::max<int64_t>(piece, 1), 1)) * piece
          : round_up(even_part(b.depth, max_depth), 16);
  GemmPanel panel{.a = product.a, .rows = product.rows, .c_stride = product.c_stride, .epilogue = {}};
  int64_t k = 0;
  do {
    const int64_t depth = std::min(block, b.depth - k);
    const bool is_last = k + depth == b.depth;
    if (product.a.taps > 1 && piece > 0) {
      panel.a.table = product.a.table + k / piece * product.a.stride;
      panel.a.taps = depth / piece;
      panel.depth = piece;
    } else {
      panel.a.offset = product.a.offset + k;
      panel.depth = depth;
    }
    panel.accumulate = product.accumulate || k > 0;
    for (int64_t index = first_panel; index < last_panel; ++index) {
      const int64_t column = index * width;
      if (has_pairs) {
        simd.widen_panel(block_at(index, k), ceil_div(depth, 2), product.widened);
      } else if (widens) {
        simd.widen_halves(reinterpret_cast<const std::uint16_t*>(block_at(index, k)), product.widened,
                          depth * width);
      }
      panel.b = widens ? product.widened : block_at(index, k);
      panel.next_b = index + 1 < last_panel ? block_at(index + 1, k)
                     : is_last              ? block_at(last_panel, 0)
                                            : block_at(first_panel, k + depth);
      panel.columns = std::min(width, b.columns - column);
      panel.c = product.c + column;
      panel.epilogue =
          shifted(is_last ? product.epilogue : Epilogue{.bias = product.epilogue.bias}, column, column);
      (product.operands == Operands::Pairs ? simd.gemm_pairs : simd.gemm_panel)(panel);
    }
    k += depth;
  } while (k < b.depth);
}

GemmTiling::RowBlocks GemmTiling::RowBlocks::for_vectors(int64_t depth) {
  return {kTileRows, std::min(kBlockFloats / std::max<int64_t>(even_part(depth, kMaxDepth), 1), kMaxRows)};
}

GemmTiling::RowBlocks GemmTiling::RowBlocks::for_tiles(int64_t depth) {
  // Every processor with a matrix unit has 2 MB of second-level cache, and the depth is not cut.
  constexpr int64_t kBlockWords = 256 * 1024;
  return {kTileSide, std::clamp(kBlockWords / std::max<int64_t>(depth, 1), 2 * kTileSide, 16 * kTileSide)};
}

GemmTiling::GemmTiling(const Microkernels& simd, int64_t batch, int64_t rows, int64_t depth, int64_t columns,
                       const Threads& threads, RowBlocks blocks)
    : batch_(batch), rows_(rows), row_step_(blocks.step), panels_(ceil_div(columns, simd.panel_width)) {
  const int64_t tiles = ceil_div(rows, row_step_);
  row_blocks_ = ceil_div(tiles, ceil_div(blocks.most, row_step_));
  if (threads.count() == 1) return;

  const auto thread_count = static_cast<int64_t>(threads.count());
  const double work = static_cast<double>(batch * rows * columns) * static_cast<double>(depth);
  const auto wanted = static_cast<int64_t>(
      std::clamp(work / kMinTaskWork, 1.0, static_cast<double>(thread_count * kTasksPerThread)));
  const int64_t per_item = ceil_div(wanted, batch);
  // Each thread reads all of the operand that is not split, so the larger one is split first.
  if (rows > columns) {
    constexpr int64_t kMinTiles = 4;
    if (per_item > 1)
      row_blocks_ = std::max(
          row_blocks_, std::min(round_up(std::max(row_blocks_, per_item), thread_count), tiles / kMinTiles));
    column_blocks_ = row_blocks_ >= thread_count ? 1 : std::min(panels_, ceil_div(per_item, row_blocks_));
  } else {
    column_blocks_ = std::min(panels_, ceil_div(per_item, row_blocks_));
  }
  if (column_blocks_ > 1) column_blocks_ = std::min(panels_, round_up(column_blocks_, thread_count));
}

GemmTiling::Task GemmTiling::task(int64_t index) const {
  // Neighbouring tasks, which go to one thread, share their weights.
  const int64_t row_block = index % row_blocks_;
  const int64_t column_block = index / row_blocks_ % column_blocks_;
  const int64_t tiles = ceil_div(rows_, row_step_);
  const int64_t first_row = tiles * row_block / row_blocks_ * row_step_;
  const int64_t last_row = std::min(tiles * (row_block + 1) / row_blocks_ * row_step_, rows_);
  return {index / row_blocks_ / column_blocks_, first_row, last_row - first_row,
          panels_ * column_block / column_blocks_, panels_ * (column_block + 1) / column_blocks_};
}

}  // namespace ferrule::detail::cpu
