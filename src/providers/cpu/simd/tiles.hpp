// Products on Intel's matrix unit (AMX). It reads the same panels of words as the vector kernels.
#pragma once

#include "base/arithmetic.hpp"
#include "base/function_ref.hpp"
#include "providers/cpu/simd/microkernels.hpp"

namespace ferrule::detail::cpu {

/// The rows of a tile, and the 32-bit words in each.
inline constexpr int64_t kTileSide = 16;

/// The distance between rows of `words`. An odd number of cache lines spreads a tile over the sets of the
/// cache.
inline int64_t tile_stride(int64_t words) { return (ceil_div(words, kTileSide) | 1) * kTileSide; }

/// Some whole sums, in rows that are `panel_width` apart.
struct TileSums {
  const float* data;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

struct TileProduct {
  /// It is read in whole tiles, and so past its rows and their ends.
  const float* a = nullptr;
  int64_t a_stride = 0;
  int64_t rows = 0;
  /// In words, and whole tiles.
  int64_t depth = 0;
  /// [panels][depth][panel_width].
  const float* b = nullptr;
  int64_t columns = 0;
  int64_t first_panel = 0;
  int64_t last_panel = 0;
  /// Is called for each block of the result.
  FunctionRef<void(const TileSums&)> finish;
};

struct TileKernels {
  /// Must have succeeded in this process before a product. `select_microkernels` sees to that.
  bool (*request_unit)() = nullptr;
  /// Of unsigned and signed bytes, with int32 sums.
  void (*multiply_quads)(const TileProduct& product) = nullptr;
  /// Of bfloat16, with float32 sums.
  void (*multiply_pairs)(const TileProduct& product) = nullptr;
  /// Writes float32 sums to their place in a result, through its epilogue.
  void (*store_sums)(const TileSums& sums, const Epilogue& epilogue, float* c, int64_t c_stride) = nullptr;
};

}  // namespace ferrule::detail::cpu
