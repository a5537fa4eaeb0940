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

// Dot products that run side by side.
constexpr int64_t kDots = std::min<int64_t>(kLanes, 4);
// A tile of weighted sums, with its weights and one vector of values, fills sixteen registers.
constexpr int64_t kSumRows = 3;
constexpr int64_t kSumVectors = 4;
// The values of this many keys stay in the first-level cache while the tiles pass over them.
constexpr int64_t kValueRun = 16;

// How many keys or values ahead to prefetch. That is to the second-level cache, which has more requests in
// flight than the first.
constexpr int64_t kAhead = 32;

/// One of the rows in the order of their use: the keys, the values, and then the keys of the next block,
/// which need not be readable.
HWY_INLINE void prefetch_row(const InPlaceAttention& a, int64_t index) {
  constexpr int64_t kLine = 16;
  const bool is_value = index >= a.keys && index < 2 * a.keys;
  const int64_t place = index < a.keys ? index : index - a.keys;
  const float* row = is_value ? a.v + place * a.v_stride : a.k + place * a.k_stride;
  for (int64_t i = 0; i < (is_value ? a.width : a.depth); i += kLine) __builtin_prefetch(row + i, 0, 2);
}

/// The sums of neighbouring lanes: those of `low`, and then those of `high`.
HWY_INLINE Vector add_neighbours(Vector low, Vector high) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Add(low, high);
#else
  return hn::Add(hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low));
#endif
}

/// The products of `q` with `kKeys` keys, each spread over `kLanes / kKeys` neighbouring lanes. The last key
/// stands in for those past the end.
template <int64_t kKeys>
HWY_INLINE Vector dot_products(const InPlaceAttention& a, const float* q, int64_t first) {
  if constexpr (kKeys > kDots) {
    const Vector low = dot_products<kKeys / 2>(a, q, first);
    return add_neighbours(low, dot_products<kKeys / 2>(a, q, first + kKeys / 2));
  } else {
    std::array<const float*, kKeys> keys;
    std::array<Vector, kKeys> sums;
    FERRULE_UNROLL
    for (int64_t n = 0; n < kKeys; ++n) {
      keys[n] = a.k + std::min(first + n, a.keys - 1) * a.k_stride;
      sums[n] = zero();
    }
    for_each_vector(a.depth, [&](int64_t i, auto access) HWY_ATTR {
      const Vector query = access.load(q + i);
      FERRULE_UNROLL
      for (int64_t n = 0; n < kKeys; ++n) sums[n] = hn::MulAdd(query, access.load(keys[n] + i), sums[n]);
    });
    FERRULE_UNROLL
    for (int64_t count = kKeys / 2; count > 0; count /= 2) {
      FERRULE_UNROLL
      for (int64_t n = 0; n < count; ++n) sums[n] = add_neighbours(sums[2 * n], sums[2 * n + 1]);
    }
    return sums[0];
  }
}

/// Adds the weighted values of the keys from `first` to before `last` to one tile of the results.
template <int64_t kRows, int64_t kVectors, typename Access>
HWY_INLINE void add_tile(const InPlaceAttention& a, int64_t row, int64_t column, int64_t first, int64_t last,
                         Access access) {
  const auto result = [&](int64_t n) HWY_ATTR {
    return a.results + (row + n / kVectors) * a.result_width + column + n % kVectors * kLanes;
  };
  std::array<Vector, kRows * kVectors> sums;
  FERRULE_UNROLL
  for (int64_t n = 0; n < kRows * kVectors; ++n) sums[n] = first == 0 ? zero() : load(result(n));
  for (int64_t key = first; key < last; ++key) {
    if (row == 0 && column == 0) prefetch_row(a, a.keys + key + kAhead);
    std::array<Vector, kRows> weights;
    FERRULE_UNROLL
    for (int64_t r = 0; r < kRows; ++r) weights[r] = splat(a.scores[(row + r) * a.score_stride + key]);
    FERRULE_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const Vector value = access.load(a.v + key * a.v_stride + column + v * kLanes);
      FERRULE_UNROLL
      for (int64_t r = 0; r < kRows; ++r) add_product(sums[r * kVectors + v], weights[r], value);
    }
  }
  FERRULE_UNROLL
  for (int64_t n = 0; n < kRows * kVectors; ++n) store(sums[n], result(n));
}

template <int64_t kRows>
HWY_INLINE void add_rows(const InPlaceAttention& a, int64_t row, int64_t first, int64_t last) {
  int64_t column = 0;
  for (; column + kSumVectors * kLanes <= a.width; column += kSumVectors * kLanes)
    add_tile<kRows, kSumVectors>(a, row, column, first, last, Whole{});
  for_each_vector(a.width - column, [&](int64_t i, auto access) HWY_ATTR {
    add_tile<kRows, 1>(a, row, column + i, first, last, access);
  });
}

void attend_in_place(const InPlaceAttention& arguments) {
  const InPlaceAttention a = arguments;
  for (int64_t key = 0; key < a.keys; key += kLanes) {
    for (int64_t row = 0; row < a.rows; ++row) {
      // Each row makes its share of the requests, so that they overlap with the arithmetic.
      for (int64_t n = row; n < kLanes; n += a.rows) prefetch_row(a, key + kAhead + n);
      store(dot_products<kLanes>(a, a.q + row * a.depth, key), a.scores + row * a.score_stride + key);
    }
  }
  a.weigh();
  for (int64_t first = 0; first < a.keys; first += kValueRun) {
    const int64_t last = std::min(first + kValueRun, a.keys);
    int64_t row = 0;
    for (; row + kSumRows <= a.rows; row += kSumRows) add_rows<kSumRows>(a, row, first, last);
    if (a.rows - row == 2) add_rows<2>(a, row, first, last);
    if (a.rows - row == 1) add_rows<1>(a, row, first, last);
  }
}

}  // namespace

void add_attention(Microkernels& table) { table.attend_in_place = attend_in_place; }

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
