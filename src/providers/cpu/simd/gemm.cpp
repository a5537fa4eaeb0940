// The one matrix-product kernel, under MatMul, convolution and attention.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

// Six rows of these, one row of the panel and one element of the left operand fit in the registers.
constexpr int64_t kPanelVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kUnroll = 4;
constexpr int64_t kLineFloats = 16;
// Prefetches in an unrolled step. With these, two tiles can fetch a whole panel.
constexpr int64_t kPrefetches = std::max<int64_t>(kUnroll * kPanelWidth / kLineFloats / 2, 1);

/// Walks over the next panel a little at a time, so that reading it from memory hides behind the arithmetic.
struct Prefetcher {
  std::uintptr_t address;
  std::uintptr_t step;

  HWY_INLINE void advance() {
    for (int64_t i = 0; i < kPrefetches; ++i, address += step) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
  }
};

/// Where a tile's sums start and go.
struct TileTarget {
  /// Null for zeros. Its stride is 0 for a bias.
  const float* start;
  int64_t start_stride;
  float* c;
  int64_t offset;
  int64_t stride;
};

template <int64_t kRows, int64_t kVectors>
using Sums = std::array<std::array<Vector, kVectors>, kRows>;

template <int64_t kRows, int64_t kVectors>
HWY_INLINE void add_products(Sums<kRows, kVectors>& sums, const std::array<const float*, kRows>& a, int64_t k,
                             const float* b) {
  std::array<Vector, kVectors> weights;
  FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    const Vector element = splat(a[r][k]);
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) add_product(sums[r][v], element, weights[v]);
  }
}

template <int64_t kRows, int64_t kVectors>
HWY_NOINLINE void multiply_tile(const GemmPanel& panel, int64_t row, const TileTarget& target,
                                const SplitEpilogue& epilogue, Prefetcher& shared_prefetcher) {
  Sums<kRows, kVectors> sums;
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      sums[r][v] =
          target.start != nullptr ? load(target.start + r * target.start_stride + v * kLanes) : zero();
    }
  }

  Prefetcher prefetcher = shared_prefetcher;
  const RowSource& source = panel.a;
  const int64_t depth = panel.depth;
  const float* b = panel.b;
  for (int64_t tap = 0; tap < source.taps; ++tap) {
    std::array<const float*, kRows> a;
    FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
      a[r] = source.offset + (source.table != nullptr ? source.table[tap * source.stride + row + r]
                                                      : source.data + (row + r) * source.stride);
    }
    int64_t k = 0;
    for (; k + kUnroll <= depth; k += kUnroll, b += kUnroll * kPanelWidth) {
      prefetcher.advance();
      FERRULE_UNROLL for (int64_t u = 0; u < kUnroll; ++u)
          add_products<kRows, kVectors>(sums, a, k + u, b + u * kPanelWidth);
    }
    for (; k < depth; ++k, b += kPanelWidth) add_products<kRows, kVectors>(sums, a, k, b);
  }
  shared_prefetcher = prefetcher;

  const SplitEpilogue finish = epilogue;
  const TileTarget to = target;
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t offset = to.offset + r * to.stride + v * kLanes;
      store(finish.in_registers(sums[r][v], offset, Whole{}), to.c + offset);
    }
  }
}

using TileFunction = decltype(&multiply_tile<1, 1>);

template <std::size_t... kIndex>
constexpr auto tile_functions(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{&multiply_tile<kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

TileFunction tile_function(int64_t rows, int64_t vectors) {
  static constexpr auto kFunctions = tile_functions(std::make_index_sequence<kTileRows * kPanelVectors>());
  return kFunctions[(rows - 1) * kPanelVectors + vectors - 1];
}

/// A tile whose last vector is not whole goes through a buffer.
HWY_NOINLINE void multiply_ragged_tile(TileFunction multiply, const GemmPanel& panel, int64_t row,
                                       int64_t rows, const TileTarget& target, SplitEpilogue epilogue,
                                       Prefetcher& prefetcher) {
  using Tile = std::array<float, kTileRows * kPanelWidth>;
  const auto copy = [&](const float* from, int64_t from_stride, float* to, int64_t to_stride) {
    for (int64_t r = 0; r < rows; ++r) std::copy_n(from + r * from_stride, panel.columns, to + r * to_stride);
  };
  Tile sums{};
  Tile residual{};
  if (target.start != nullptr) copy(target.start, target.start_stride, sums.data(), kPanelWidth);
  if (epilogue.residual != nullptr) {
    copy(epilogue.residual + target.offset, target.stride, residual.data(), kPanelWidth);
    epilogue.residual = residual.data();
  }
  multiply(panel, row, {sums.data(), kPanelWidth, sums.data(), 0, kPanelWidth}, epilogue, prefetcher);
  copy(sums.data(), kPanelWidth, target.c + target.offset, target.stride);
}

/// A tile's rows lie far apart, in a pattern that the hardware does not predict.
HWY_INLINE void prefetch_tile(const float* first, int64_t stride, int64_t rows) {
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t column = 0; column < kPanelWidth; column += kLineFloats)
      __builtin_prefetch(first + r * stride + column);
  }
}

void gemm_panel(const GemmPanel& panel) {
  const SplitEpilogue epilogue(panel.epilogue);
  const int64_t vectors = (panel.columns + kLanes - 1) / kLanes;
  const int64_t tiles = (panel.rows + kTileRows - 1) / kTileRows;
  const int64_t prefetches = tiles * kPrefetches;
  const auto step =
      std::min((kUnroll * kPanelWidth + prefetches - 1) / prefetches, kLineFloats) * sizeof(float);
  Prefetcher prefetcher{reinterpret_cast<std::uintptr_t>(panel.next_b), step};

  // Rows are split evenly, since a last tile of one or two rows would run at a fraction of the speed.
  const int64_t least_rows = panel.rows / tiles;
  const int64_t longer_tiles = panel.rows % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least_rows + (tile < longer_tiles ? 1 : 0);
    const int64_t offset = row * panel.c_stride;
    const TileTarget target{panel.accumulate ? panel.c + offset : panel.epilogue.bias,
                            panel.accumulate ? panel.c_stride : 0, panel.c, offset, panel.c_stride};
    if (tile + 1 < tiles) {
      const int64_t next = offset + rows * panel.c_stride;
      prefetch_tile(panel.c + next, panel.c_stride, least_rows);
      if (epilogue.residual != nullptr) prefetch_tile(epilogue.residual + next, panel.c_stride, least_rows);
    }
    if (panel.columns == vectors * kLanes) {
      tile_function(rows, vectors)(panel, row, target, epilogue, prefetcher);
    } else {
      multiply_ragged_tile(tile_function(rows, vectors), panel, row, rows, target, epilogue, prefetcher);
    }
    epilogue.after_store(panel.c, offset, panel.c_stride, rows, panel.columns);
    row += rows;
  }
}

}  // namespace

void add_gemm(Microkernels& table) {
  table.panel_width = kPanelWidth;
  table.gemm_panel = gemm_panel;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
