// Attention for the few queries of a decoding step. It waits for memory, so each key and value is fetched
// once for all rows, and ahead of its use.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/attention.hpp"
#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

// A tile of twelve sums, with one operand for each row and one vector of keys or values, fills sixteen
// registers.
constexpr int64_t kMaxRows = 3;
constexpr int64_t kTileKeys = std::min<int64_t>(kLanes, 4);
constexpr int64_t kTileVectors = 4;
// The values of this many keys stay in the first-level cache while the tiles pass over them.
constexpr int64_t kValueRun = 32;
// How many keys or values ahead to prefetch. That is to the second-level cache, which has more requests in
// flight than the first.
constexpr int64_t kAhead = 32;

struct Rows {
  const float* first;
  int64_t stride;
  int64_t length;

  HWY_INLINE void prefetch(int64_t row) const {
    constexpr int64_t kLine = 16;
    for (int64_t i = 0; i < length; i += kLine) __builtin_prefetch(first + row * stride + i, 0, 2);
  }
};

/// The rows from `index` on, in the order of their use: the keys, the values, and then the keys of the next
/// block. They need not be readable.
HWY_INLINE Rows rows_from(const InPlaceAttention& a, int64_t index) {
  const int64_t place = index < a.keys ? index : index - a.keys;
  if (index >= a.keys && place < a.keys) return {a.v + place * a.v_stride, a.v_stride, a.width};
  return {a.k + place * a.k_stride, a.k_stride, a.depth};
}

/// Calls `body(count, row)` for tiles of rows, with their count as a constant.
template <typename Body>
HWY_INLINE void for_each_tile(int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; row + kMaxRows <= rows; row += kMaxRows) body(std::integral_constant<int64_t, kMaxRows>{}, row);
  if (rows - row == 2) body(std::integral_constant<int64_t, 2>{}, row);
  if (rows - row == 1) body(std::integral_constant<int64_t, 1>{}, row);
}

/// The sums of neighbouring lanes: those of `low`, and then those of `high`.
HWY_INLINE Vector add_neighbours(Vector low, Vector high) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Add(low, high);
#else
  return hn::Add(hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low));
#endif
}

/// Adds up lanes until the vectors have become one, in which each has its share of the lanes, in order.
template <std::size_t kFirst, std::size_t kCount, typename Vectors>
HWY_INLINE Vector folded(const Vectors& vectors) {
  if constexpr (kCount == 1) {
    return vectors[kFirst];
  } else {
    return add_neighbours(folded<kFirst, kCount / 2>(vectors),
                          folded<kFirst + kCount / 2, kCount / 2>(vectors));
  }
}

template <int64_t kRows>
using Dots = std::array<std::array<Vector, kTileKeys>, kRows>;
using KeyPointers = std::array<const float*, kTileKeys>;

template <int64_t kRows, typename Access>
HWY_INLINE void add_dots(Dots<kRows>& sums, const float* q, int64_t depth, const KeyPointers& keys, int64_t i,
                         Access access) {
  std::array<Vector, kRows> queries;
  FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) queries[r] = access.load(q + r * depth + i);
  FERRULE_UNROLL for (int64_t n = 0; n < kTileKeys; ++n) {
    const Vector elements = access.load(keys[n] + i);
    FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) add_product(sums[r][n], queries[r], elements);
  }
}

/// One vector of scores for each of some rows. The last key stands in for those past the end.
template <int64_t kRows>
HWY_NOINLINE void score_tile(const InPlaceAttention& a, int64_t row, int64_t first) {
  constexpr int64_t kParts = kLanes / kTileKeys;
  const float* q = a.q + row * a.depth;
  const Rows ahead = rows_from(a, first + kAhead);
  std::array<std::array<Vector, kParts>, kRows> parts;
  for (int64_t part = 0; part < kParts; ++part) {
    const int64_t key = part * kTileKeys;
    for (int64_t n = 0; row == 0 && n < kTileKeys; ++n) ahead.prefetch(key + n);
    KeyPointers keys;
    Dots<kRows> sums;
    FERRULE_UNROLL for (int64_t n = 0; n < kTileKeys; ++n) {
      keys[n] = a.k + std::min(first + key + n, a.keys - 1) * a.k_stride;
      FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) sums[r][n] = zero();
    }
    // In a lambda, as `for_each_vector` needs, GCC keeps the sums in memory.
    int64_t i = 0;
    for (; i + kLanes <= a.depth; i += kLanes) add_dots<kRows>(sums, q, a.depth, keys, i, Whole{});
    if (i < a.depth) add_dots<kRows>(sums, q, a.depth, keys, i, Part{a.depth - i});
    FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) parts[r][part] = folded<0, kTileKeys>(sums[r]);
  }
  for (int64_t r = 0; r < kRows; ++r)
    store(folded<0, kParts>(parts[r]), a.scores + (row + r) * a.score_stride + first);
}

/// Adds the weighted values of a run of keys to one tile of the results.
template <int64_t kRows, int64_t kVectors, typename Access>
HWY_NOINLINE void value_tile(const InPlaceAttention& a, int64_t row, int64_t column, int64_t first,
                             Access access) {
  float* results = a.results + row * a.result_width + column;
  const int64_t result_width = a.result_width;
  const auto result = [&](int64_t n)
                          HWY_ATTR { return results + n / kVectors * result_width + n % kVectors * kLanes; };
  const Rows ahead = rows_from(a, a.keys + first + kAhead);
  const float* scores = a.scores + row * a.score_stride + first;
  const float* values = a.v + first * a.v_stride + column;
  std::array<Vector, kRows * kVectors> sums;
  FERRULE_UNROLL for (int64_t n = 0; n < kRows * kVectors; ++n) sums[n] =
      first == 0 ? zero() : load(result(n));
  for (int64_t key = 0; key < std::min(kValueRun, a.keys - first); ++key, values += a.v_stride) {
    if (row == 0 && column == 0) ahead.prefetch(key);
    std::array<Vector, kRows> weights;
    FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r) weights[r] = splat(scores[r * a.score_stride + key]);
    FERRULE_UNROLL for (int64_t v = 0; v < kVectors; ++v) {
      const Vector value = access.load(values + v * kLanes);
      FERRULE_UNROLL for (int64_t r = 0; r < kRows; ++r)
          add_product(sums[r * kVectors + v], weights[r], value);
    }
  }
  FERRULE_UNROLL for (int64_t n = 0; n < kRows * kVectors; ++n) store(sums[n], result(n));
}

template <int64_t kRows>
HWY_INLINE void value_tiles(const InPlaceAttention& a, int64_t row, int64_t first) {
  int64_t column = 0;
  for (; column + kTileVectors * kLanes <= a.width; column += kTileVectors * kLanes)
    value_tile<kRows, kTileVectors>(a, row, column, first, Whole{});
  for_each_vector(a.width - column, [&](int64_t i, auto access) HWY_ATTR {
    value_tile<kRows, 1>(a, row, column + i, first, access);
  });
}

void attend_in_place(const InPlaceAttention& a) {
  for (int64_t key = 0; key < a.keys; key += kLanes)
    for_each_tile(a.rows, [&](auto rows, int64_t row) HWY_ATTR { score_tile<rows()>(a, row, key); });
  a.weigh();
  for (int64_t key = 0; key < a.keys; key += kValueRun)
    for_each_tile(a.rows, [&](auto rows, int64_t row) HWY_ATTR { value_tiles<rows()>(a, row, key); });
}

}  // namespace

void add_attention(Microkernels& table) { table.attend_in_place = attend_in_place; }

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
