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

template <int64_t kRows, int64_t kVectors>
using Sums = std::array<std::array<Vector, kVectors>, kRows>;

template <int64_t kRows>
using RowPointers = std::array<const float*, kRows>;

template <int64_t kRows, int64_t kVectors>
HWY_INLINE void add_products(Sums<kRows, kVectors>& sums, const RowPointers<kRows>& a, int64_t k,
                             const float* b) {
  std::array<Vector, kVectors> weights;
  FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    const Vector element = splat(a[r][k]);
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) add_product(sums[r][v], element, weights[v]);
  }
}

template <int64_t kRows, int64_t kVectors>
HWY_INLINE void add_rows(Sums<kRows, kVectors>& sums, const GemmPanel& panel, int64_t row,
                         Prefetcher& prefetcher) {
  const RowSource& source = panel.a;
  const float* b = panel.b;
  for (int64_t tap = 0; tap < source.taps; ++tap) {
    RowPointers<kRows> a;
    if (source.table != nullptr) {
      const float* const* entries = source.table + tap * source.stride + row;
      FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) a[r] = entries[r] + source.offset;
    } else {
      a[0] = source.data + row * source.stride + source.offset;
      FERRULE_UNROLL for (int64_t r = 1; r < kRows; ++r) a[r] = a[r - 1] + source.stride;
    }
    int64_t k = 0;
    for (; k + kUnroll <= panel.depth; k += kUnroll, b += kUnroll * kPanelWidth) {
      prefetcher.advance();
      FERRULE_UNROLL for (int64_t u = 0; u < kUnroll; ++u)
          add_products<kRows, kVectors>(sums, a, k + u, b + u * kPanelWidth);
    }
    for (; k < panel.depth; ++k, b += kPanelWidth) add_products<kRows, kVectors>(sums, a, k, b);
  }
}

/// Calls `body(sum, address)` for each sum of a tile whose rows are `stride` apart.
template <int64_t kRows, int64_t kVectors, typename Float, typename Body>
HWY_INLINE void for_each_sum(Sums<kRows, kVectors>& sums, Float* first, int64_t stride, const Body& body) {
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r, first += stride) {
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) body(sums[r][v], first + v * kLanes);
  }
}

/// A tile's rows lie far apart, in a pattern that the hardware does not predict.
template <int64_t kRows, int64_t kVectors>
HWY_INLINE void prefetch_tile(const float* first, int64_t stride) {
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r, first += stride) {
    for (int64_t column = 0; column < kVectors * kLanes; column += kLineFloats)
      __builtin_prefetch(first + column);
  }
}

/// Rows that make whole tiles, and where the first of them has its result and its residual.
struct RowRange {
  int64_t first;
  int64_t last;
  float* c;
  const float* residual;
};

/// The loop over tiles is in here, since a call for each would be much of a shallow product's time.
template <int64_t kRows, int64_t kVectors>
HWY_NOINLINE void multiply_tiles(const GemmPanel& panel, const RowRange& range, const SplitEpilogue& epilogue,
                                 Prefetcher& shared_prefetcher) {
  static constexpr std::array<float, kPanelWidth> kZeros{};
  const float* bias = panel.epilogue.bias != nullptr ? panel.epilogue.bias : kZeros.data();
  const int64_t stride = panel.c_stride;
  const bool clamps = epilogue.low != -kInfinity || epilogue.high != kInfinity;
  Prefetcher prefetcher = shared_prefetcher;
  const auto [first, last, c, residual] = range;
  for (int64_t row = first; row < last; row += kRows) {
    const int64_t offset = (row - first) * stride;
    if (row + kRows < last) {
      prefetch_tile<kRows, kVectors>(c + offset + kRows * stride, stride);
      if (residual != nullptr) prefetch_tile<kRows, kVectors>(residual + offset + kRows * stride, stride);
    }
    Sums<kRows, kVectors> sums;
    for_each_sum<kRows, kVectors>(sums, panel.accumulate ? c + offset : bias, panel.accumulate ? stride : 0,
                                  [](Vector& sum, const float* from) HWY_ATTR { sum = load(from); });
    add_rows<kRows, kVectors>(sums, panel, row, prefetcher);
    if (residual != nullptr) {
      for_each_sum<kRows, kVectors>(sums, residual + offset, stride,
                                    [](Vector& sum, const float* from)
                                        HWY_ATTR { sum = hn::Add(sum, load(from)); });
    }
    if (clamps) {
      for_each_sum<kRows, kVectors>(
          sums, c, 0, [&](Vector& sum, float* /*to*/) HWY_ATTR { sum = epilogue.clamped(sum); });
    }
    for_each_sum<kRows, kVectors>(sums, c + offset, stride,
                                  [](Vector& sum, float* to) HWY_ATTR { store(sum, to); });
  }
  shared_prefetcher = prefetcher;
}

using TileFunction = decltype(&multiply_tiles<1, 1>);

template <std::size_t... kIndex>
constexpr auto tile_functions(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{&multiply_tiles<kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

TileFunction tile_function(int64_t rows, int64_t vectors) {
  static constexpr auto kFunctions = tile_functions(std::make_index_sequence<kTileRows * kPanelVectors>());
  return kFunctions[(rows - 1) * kPanelVectors + vectors - 1];
}

/// A tile whose last vector is not whole goes through a buffer.
HWY_NOINLINE void multiply_ragged_tile(TileFunction multiply, const GemmPanel& panel, int64_t row,
                                       int64_t rows, const SplitEpilogue& epilogue, Prefetcher& prefetcher) {
  using Tile = std::array<float, kTileRows * kPanelWidth>;
  const auto copy = [&](const float* from, int64_t from_stride, float* to, int64_t to_stride) {
    for (int64_t r = 0; r < rows; ++r) std::copy_n(from + r * from_stride, panel.columns, to + r * to_stride);
  };
  const int64_t offset = row * panel.c_stride;
  Tile sums{};
  Tile residual{};
  if (panel.accumulate) {
    copy(panel.c + offset, panel.c_stride, sums.data(), kPanelWidth);
  } else if (panel.epilogue.bias != nullptr) {
    copy(panel.epilogue.bias, 0, sums.data(), kPanelWidth);
  }
  const bool adds = epilogue.residual != nullptr;
  if (adds) copy(epilogue.residual + offset, panel.c_stride, residual.data(), kPanelWidth);
  GemmPanel buffered = panel;
  buffered.c_stride = kPanelWidth;
  buffered.accumulate = true;
  multiply(buffered, {row, row + rows, sums.data(), adds ? residual.data() : nullptr}, epilogue, prefetcher);
  copy(sums.data(), kPanelWidth, panel.c + offset, panel.c_stride);
}

void gemm_panel(const GemmPanel& panel) {
  const SplitEpilogue epilogue(panel.epilogue);
  const int64_t vectors = (panel.columns + kLanes - 1) / kLanes;
  const int64_t tiles = (panel.rows + kTileRows - 1) / kTileRows;
  const int64_t prefetches = tiles * kPrefetches;
  const auto step =
      std::min((kUnroll * kPanelWidth + prefetches - 1) / prefetches, kLineFloats) * sizeof(float);
  Prefetcher prefetcher{reinterpret_cast<std::uintptr_t>(panel.next_b), step};

  const auto multiply = [&](int64_t first, int64_t last, int64_t rows) {
    if (first == last) return;
    const TileFunction function = tile_function(rows, vectors);
    if (panel.columns != vectors * kLanes) {
      for (int64_t row = first; row < last; row += rows)
        multiply_ragged_tile(function, panel, row, rows, epilogue, prefetcher);
      return;
    }
    const int64_t offset = first * panel.c_stride;
    const float* residual = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr;
    function(panel, {first, last, panel.c + offset, residual}, epilogue, prefetcher);
  };
  // Rows are split evenly, since a last tile of one or two rows would run at a fraction of the speed.
  const int64_t least_rows = panel.rows / tiles;
  const int64_t split = panel.rows % tiles * (least_rows + 1);
  multiply(0, split, least_rows + 1);
  multiply(split, panel.rows, least_rows);
  epilogue.after_store(panel.c, 0, panel.c_stride, panel.rows, panel.columns);
}

}  // namespace

void add_gemm(Microkernels& table) {
  table.panel_width = kPanelWidth;
  table.gemm_panel = gemm_panel;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
