// The one matrix-product kernel, under MatMul, convolution and attention, in floats and in integers.
#if defined(FERRULE_SIMD_GEMM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_GEMM_INL
#undef FERRULE_SIMD_GEMM_INL
#else
#define FERRULE_SIMD_GEMM_INL
#endif

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

// Six rows of these, one row of the panel and one element of the left operand fit in the registers.
inline constexpr int64_t kPanelVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
inline constexpr int64_t kUnroll = 4;
inline constexpr int64_t kLineFloats = 16;
// One prefetch goes with so many floats of the panel, so that two tiles can fetch a whole one.
inline constexpr int64_t kFloatsPerPrefetch = 2 * kLineFloats;

/// Walks over the next panel a little at a time, so that reading it from memory hides behind the arithmetic.
struct Prefetcher {
  std::uintptr_t address;
  std::uintptr_t step;

  /// For a row of an unrolled step. Prefetches that come in a burst fill the core's queue, and stall it.
  HWY_INLINE void advance(int64_t row) {
    for (int64_t i = row * kPanelWidth / kFloatsPerPrefetch; i < (row + 1) * kPanelWidth / kFloatsPerPrefetch;
         ++i, address += step) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
  }
};

/// Adds the products of two vectors to a sum. An element is a float, or as many narrower numbers as fit
/// in its place.
using Product = void(Vector& sum, Vector a, Vector b);

template <int64_t kRows, int64_t kVectors>
using Sums = std::array<std::array<Vector, kVectors>, kRows>;

template <int64_t kRows>
using RowPointers = std::array<const float*, kRows>;

template <Product kProduct, int64_t kRows, int64_t kVectors>
HWY_INLINE void add_products(Sums<kRows, kVectors>& sums, const RowPointers<kRows>& a, int64_t k,
                             const float* b) {
  std::array<Vector, kVectors> weights;
  FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    const Vector element = splat(a[r][k]);
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) kProduct(sums[r][v], element, weights[v]);
  }
}

template <Product kProduct, int64_t kRows, int64_t kVectors>
HWY_INLINE void add_rows(Sums<kRows, kVectors>& sums, const GemmPanel& panel, int64_t row,
                         Prefetcher& prefetcher) {
  const RowSource& source = panel.a;
  const int64_t depth = panel.depth;
  for (int64_t tap = 0; tap < source.taps; ++tap) {
    RowPointers<kRows> a;
    if (source.table != nullptr) {
      const float* const* entries = source.table + tap * source.stride + row;
      if (std::all_of(entries, entries + kRows, [&](const float* entry) { return entry == source.zeros; }))
        continue;
      FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) a[r] = entries[r] + source.offset;
    } else {
      a[0] = source.data + row * source.stride + source.offset;
      FERRULE_UNROLL for (int64_t r = 1; r < kRows; ++r) a[r] = a[r - 1] + source.stride;
    }
    const float* b = panel.b + tap * depth * kPanelWidth;
    int64_t k = 0;
    for (; k + kUnroll <= depth; k += kUnroll, b += kUnroll * kPanelWidth) {
      FERRULE_UNROLL for (int64_t u = 0; u < kUnroll; ++u) {
        prefetcher.advance(u);
        add_products<kProduct, kRows, kVectors>(sums, a, k + u, b + u * kPanelWidth);
      }
    }
    for (; k < depth; ++k, b += kPanelWidth) add_products<kProduct, kRows, kVectors>(sums, a, k, b);
  }
}

/// Calls `body(sum, address, access)` for each sum of a tile whose rows are `stride` apart. `tail` is the
/// access to the last vector of a row.
template <int64_t kRows, int64_t kVectors, typename Float, typename Tail, typename Body>
HWY_INLINE void for_each_sum(Sums<kRows, kVectors>& sums, Float* first, int64_t stride, Tail tail,
                             const Body& body) {
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r, first += stride) {
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors - 1; ++v) body(sums[r][v], first + v * kLanes, Whole{});
    body(sums[r][kVectors - 1], first + (kVectors - 1) * kLanes, tail);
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

/// Computes the rows from `first` to before `last`, which make whole tiles. The loop over tiles is in here,
/// since a call for each would be much of a shallow product's time.
template <Product kProduct, int64_t kRows, int64_t kVectors, typename Tail>
HWY_NOINLINE void multiply_tiles(const GemmPanel& panel, int64_t first, int64_t last,
                                 const SplitEpilogue& epilogue, Prefetcher& shared_prefetcher) {
  static constexpr std::array<float, kPanelWidth> kZeros{};
  const float* bias = panel.epilogue.bias != nullptr ? panel.epilogue.bias : kZeros.data();
  const int64_t stride = panel.c_stride;
  Tail tail{};
  if constexpr (std::is_same_v<Tail, Part>) tail.count = panel.columns - (kVectors - 1) * kLanes;
  const bool clamps = epilogue.low != -kInfinity || epilogue.high != kInfinity;
  const float* residual = epilogue.residual;
  Prefetcher prefetcher = shared_prefetcher;
  for (int64_t row = first; row < last; row += kRows) {
    const int64_t offset = row * stride;
    float* c = panel.c + offset;
    if (row + kRows < last) {
      prefetch_tile<kRows, kVectors>(c + kRows * stride, stride);
      if (residual != nullptr) prefetch_tile<kRows, kVectors>(residual + offset + kRows * stride, stride);
    }
    Sums<kRows, kVectors> sums;
    for_each_sum<kRows, kVectors>(sums, panel.accumulate ? c : bias, panel.accumulate ? stride : 0, tail,
                                  [](Vector& sum, const float* from, auto access)
                                      HWY_ATTR { sum = access.load(from); });
    add_rows<kProduct, kRows, kVectors>(sums, panel, row, prefetcher);
    if (residual != nullptr) {
      for_each_sum<kRows, kVectors>(sums, residual + offset, stride, tail,
                                    [](Vector& sum, const float* from, auto access)
                                        HWY_ATTR { sum = hn::Add(sum, access.load(from)); });
    }
    if (clamps) {
      for_each_sum<kRows, kVectors>(sums, c, 0, tail,
                                    [&](Vector& sum, float* /*to*/, auto /*access*/)
                                        HWY_ATTR { sum = epilogue.clamped(sum); });
    }
    for_each_sum<kRows, kVectors>(
        sums, c, stride, tail, [](Vector& sum, float* to, auto access) HWY_ATTR { access.store(sum, to); });
  }
  shared_prefetcher = prefetcher;
}

template <Product kProduct, typename Tail, std::size_t... kIndex>
constexpr auto tile_functions(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{
      &multiply_tiles<kProduct, kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1, Tail>...};
}

/// With `Tail` as `Whole`, the columns must be a whole number of vectors.
template <Product kProduct, typename Tail = Part>
void gemm_panel(const GemmPanel& panel) {
  constexpr auto kIndices = std::make_index_sequence<kTileRows * kPanelVectors>();
  static constexpr std::array kFunctions = {tile_functions<kProduct, Whole>(kIndices),
                                            tile_functions<kProduct, Tail>(kIndices)};
  const auto& functions = kFunctions[panel.columns % kLanes == 0 ? 0 : 1];
  const SplitEpilogue epilogue(panel.epilogue);
  const int64_t vectors = (panel.columns + kLanes - 1) / kLanes;
  const int64_t tiles = (panel.rows + kTileRows - 1) / kTileRows;
  const auto step = std::min((kFloatsPerPrefetch + tiles - 1) / tiles, kLineFloats) * sizeof(float);
  Prefetcher prefetcher{reinterpret_cast<std::uintptr_t>(panel.next_b), step};

  const auto multiply = [&](int64_t first, int64_t last, int64_t rows) {
    if (first < last)
      functions[(rows - 1) * kPanelVectors + vectors - 1](panel, first, last, epilogue, prefetcher);
  };
  // Rows are split evenly, since a last tile of one or two rows would run at a fraction of the speed.
  const int64_t least_rows = panel.rows / tiles;
  const int64_t split = panel.rows % tiles * (least_rows + 1);
  multiply(0, split, least_rows + 1);
  multiply(split, panel.rows, least_rows);
  epilogue.after_store(panel.c, 0, panel.c_stride, panel.rows, panel.columns);
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
