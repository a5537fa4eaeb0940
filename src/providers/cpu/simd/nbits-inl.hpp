// What the products of an `NBitsMatrix` with floats and with bytes share.
#if defined(FERRULE_SIMD_NBITS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_NBITS_INL
#undef FERRULE_SIMD_NBITS_INL
#else
#define FERRULE_SIMD_NBITS_INL
#endif

#include <bit>

#include "providers/cpu/simd/byte_products-inl.hpp"
#include "providers/cpu/simd/nbits.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

void add_nbits(Microkernels& table);
void add_nbits_bytes(NBitsKernels& kernels);

/// A tile has two sets of sums, of its block and of all, and so is half as wide as one of floats.
inline constexpr int64_t kStripVectors = 2;
inline constexpr int64_t kStripWidth = kStripVectors * kLanes;

using StripRow = std::array<Vector, kStripVectors>;
using StripWords = std::array<IntVector, kStripVectors>;

/// Sums the rows from `row` on with one strip, into [rows][kStripWidth].
using TileFunction = void (*)(const NBitsProduct& product, int64_t strip, int64_t row, float* sums);

/// `tiles[i]` takes i + 1 rows.
void multiply_strips(const NBitsProduct& product, std::span<const TileFunction> tiles);

/// Calls `body` with the number of bits as a type.
template <typename Body>
HWY_INLINE void with_bits(int64_t bits, const Body& body) {
  if (bits == 2) return body(std::integral_constant<int, 2>());
  if (bits == 4) return body(std::integral_constant<int, 4>());
  body(std::integral_constant<int, 8>());
}

/// The address need not be readable.
HWY_INLINE void prefetch_beyond(const void* base, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + bytes));
}

/// Reads one strip from top to bottom, and fetches what follows it in memory.
class StripReader {
 public:
  HWY_INLINE StripReader(const NBitsMatrix& b, int64_t strip)
      : words_(static_cast<const std::int32_t*>(b.words) + strip * b.column_words() * kStripWidth),
        scales_(b.scales),
        zero_points_(b.zero_points),
        first_block_(strip * b.blocks()),
        block_shift_(std::countr_zero(static_cast<std::uint64_t>(b.block_size))) {}

  HWY_INLINE StripWords words(int64_t word) const {
    const std::int32_t* from = words_ + word * kStripWidth;
    StripWords row;
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v, from += kLanes) {
      if (v * kLanes * sizeof(*from) % kLineBytes == 0) prefetch_beyond(from, kWordsAhead);
      row[v] = hn::LoadU(kIntTag, from);
    }
    return row;
  }

  bool has_zero_points() const { return zero_points_.data != nullptr; }
  // Of the block that holds row `k`.
  HWY_INLINE StripRow scales(int64_t k) const { return read(scales_, k); }
  HWY_INLINE StripRow zero_points(int64_t k) const { return read(zero_points_, k); }

 private:
  static constexpr int64_t kLineBytes = 64;
  // In bytes. The hardware's own prefetching stops at each page, and keeps too few lines on their way.
  static constexpr int64_t kWordsAhead = 2048;
  static constexpr int64_t kValuesAhead = 512;

  template <typename T>
  static HWY_INLINE StripRow widen(const void* data, int64_t offset) {
    const T* from = static_cast<const T*>(data) + offset;
    StripRow row;
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v, from += kLanes) {
      if (v * kLanes * sizeof(T) % kLineBytes == 0) prefetch_beyond(from, kValuesAhead);
      const auto values = hn::LoadU(hn::Rebind<T, Tag>(), from);
      if constexpr (sizeof(T) == 1) {
        row[v] = hn::ConvertTo(kTag, hn::PromoteTo(kIntTag, values));
      } else if constexpr (sizeof(T) == 2) {
        row[v] = hn::PromoteTo(kTag, values);
      } else {
        row[v] = values;
      }
    }
    return row;
  }

  HWY_INLINE StripRow read(const BlockValues& values, int64_t k) const {
    const int64_t offset = (first_block_ + (k >> block_shift_)) * kStripWidth;
    if (values.format == BlockValues::Format::Float) return widen<float>(values.data, offset);
    if (values.format == BlockValues::Format::Half) return widen<hwy::float16_t>(values.data, offset);
    return widen<std::uint8_t>(values.data, offset);
  }

  const std::int32_t* words_;
  BlockValues scales_;
  BlockValues zero_points_;
  int64_t first_block_;
  int block_shift_;
};

// GCC keeps an array of vectors in memory if it is const, or if a lambda has captured it. So a tile's loops
// are written out.
template <int64_t kRows>
using Tile = std::array<StripRow, kRows>;

template <int64_t kRows>
HWY_INLINE void clear_tile(Tile<kRows>& tile) {
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v) tile[r][v] = zero();
  }
}

template <int64_t kRows>
HWY_INLINE void store_tile(const Tile<kRows>& tile, float* to) {
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) {
    FERRULE_UNROLL for (int64_t v = 0; v < kStripVectors; ++v)
        store(tile[r][v], to + r * kStripWidth + v * kLanes);
  }
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
