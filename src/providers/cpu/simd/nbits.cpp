// Products of an `NBitsMatrix` with floats, and the walk over its strips.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/nbits.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/nbits-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE StripRow zero_points_at(const StripReader& reader, int64_t k, int middle) {
  if (reader.has_zero_points()) return reader.zero_points(k);
  return {splat(static_cast<float>(middle)), splat(static_cast<float>(middle))};
}

/// q - zero point, for row `index` of those that the words hold.
template <int kBits>
HWY_INLINE Vector steps_of(IntVector words, int index, Vector zero_points) {
  const IntVector shifted = index == 0 ? words : hn::ShiftRightSame(words, index * kBits);
  return hn::Sub(hn::ConvertTo(kTag, hn::And(shifted, hn::Set(kIntTag, (1 << kBits) - 1))), zero_points);
}

template <int kBits>
void dequantize_strip(const NBitsMatrix& b, int64_t strip, int64_t first, int64_t last, float* y,
                      int64_t y_stride) {
  constexpr int kWordDepth = 32 / kBits;
  const StripReader reader(b, strip);
  for (int64_t k = first; k < last;) {
    StripRow scales = reader.scales(k);
    StripRow zero_points = zero_points_at(reader, k, b.middle());
    for (const int64_t end = std::min((k | (b.block_size - 1)) + 1, last); k < end; k += kWordDepth) {
      StripWords words = reader.words(k / kWordDepth);
      FERRULE_UNROLL for (int i = 0; i < kWordDepth; ++i, y += y_stride) {
        FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) {
          store(hn::Mul(steps_of<kBits>(words[v], i, zero_points[v]), scales[v]), y + v * kLanes);
        }
      }
    }
  }
}

void dequantize(const NBitsMatrix& b, int64_t strip, int64_t first, int64_t depth, float* y,
                int64_t y_stride) {
  with_bits(b.bits,
            [&](auto bits) { dequantize_strip<bits()>(b, strip, first, first + depth, y, y_stride); });
}

template <int kBits, int64_t kRows>
HWY_INLINE void add_words(Tile<kRows>& sums, const StripWords& words, const StripRow& zero_points,
                          const float* a, int64_t a_stride) {
  FERRULE_UNROLL for (int i = 0; i < 32 / kBits; ++i) {
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) {
      const Vector steps = steps_of<kBits>(words[v], i, zero_points[v]);
      FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r)
          add_product(sums[r][v], splat(a[r * a_stride + i]), steps);
    }
  }
}

template <int kBits, int64_t kRows>
void multiply_tile(const NBitsProduct& product, int64_t strip, int64_t row, float* result) {
  constexpr int kWordDepth = 32 / kBits;
  const NBitsMatrix& b = product.b;
  const StripReader reader(b, strip);
  const float* a = product.a + row * b.depth;
  Tile<kRows> totals;
  clear_tile<kRows>(totals);
  for (int64_t first = 0; first < b.depth; first += b.block_size) {
    StripRow zero_points = zero_points_at(reader, first, b.middle());
    Tile<kRows> sums;
    clear_tile<kRows>(sums);
    const int64_t end = std::min(first + b.block_size, b.depth) / kWordDepth;
    for (int64_t word = first / kWordDepth; word < end; ++word)
      add_words<kBits, kRows>(sums, reader.words(word), zero_points, a + word * kWordDepth, b.depth);
    StripRow scales = reader.scales(first);
    FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
      FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v)
          add_product(totals[r][v], sums[r][v], scales[v]);
    }
  }
  store_tile<kRows>(totals, result);
}

template <int kBits, std::size_t... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> tile_functions(
    std::index_sequence<kIndex...> /*rows*/) {
  return {&multiply_tile<kBits, kIndex + 1>...};
}

void multiply_floats(const NBitsProduct& product) {
  with_bits(product.b.bits, [&](auto bits) {
    multiply_strips(product, tile_functions<bits()>(std::make_index_sequence<kMaxDirectRows>()));
  });
}

}  // namespace

void multiply_strips(const NBitsProduct& product, std::span<const TileFunction> tiles) {
  const SplitEpilogue epilogue(product.epilogue);
  const float* bias = product.epilogue.bias;
  const int64_t stride = product.b.columns;
  HWY_ALIGN std::array<float, kTileRows * kStripWidth> sums;
  for (int64_t strip = product.first_strip; strip < product.last_strip; ++strip) {
    const int64_t column = strip * kStripWidth;
    const int64_t columns = std::min(kStripWidth, stride - column);
    for (int64_t row = 0; row < product.rows; row += std::ssize(tiles)) {
      const int64_t rows = std::min(std::ssize(tiles), product.rows - row);
      const int64_t offset = row * stride + column;
      // The rows of the result lie far apart, in a pattern that the hardware does not predict.
      for_each_vector(columns, [&](int64_t i, auto /*access*/) {
        for (int64_t r = 0; r < rows; ++r) __builtin_prefetch(product.c + offset + r * stride + i);
      });
      tiles[rows - 1](product, strip, row, sums.data());
      for_each_vector(columns, [&](int64_t i, auto access) HWY_ATTR {
        const Vector start = bias != nullptr ? access.load(bias + column + i) : zero();
        for (int64_t r = 0, place = offset + i; r < rows; ++r, place += stride) {
          const Vector sum = hn::Add(start, load(sums.data() + r * kStripWidth + i));
          access.store(epilogue.in_registers(sum, place, access), product.c + place);
        }
      });
      epilogue.after_store(product.c, offset, stride, rows, columns);
    }
  }
}

void add_nbits(Microkernels& table) {
  static const NBitsKernels kKernels = [] {
    NBitsKernels kernels{kStripWidth, dequantize, multiply_floats};
    add_nbits_bytes(kernels);
    return kernels;
  }();
  table.nbits = &kKernels;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
