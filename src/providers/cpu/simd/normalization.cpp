// Sums, softmax and layer normalization, each over rows that stay in the cache between its passes.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/normalization.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

/// The sum of `term(index, access)` over a range. The term must be zero in lanes past the end.
template <typename Term>
HWY_INLINE float sum_terms(int64_t count, const Term& term) {
  constexpr int64_t kChains = 4;
  std::array<Vector, kChains> sums;
  for (Vector& sum : sums) sum = zero();
  int64_t done = 0;
  for (; done + kChains * kLanes <= count; done += kChains * kLanes) {
    for (int64_t v = 0; v < kChains; ++v) sums[v] = hn::Add(sums[v], term(done + v * kLanes, Whole{}));
  }
  for_each_vector(count - done, [&](int64_t i, auto access)
                                    HWY_ATTR { sums[0] = hn::Add(sums[0], term(done + i, access)); });
  return sum_of_lanes(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

/// Sums blocks, and their sums in double, so that the error does not grow with the length.
template <typename Term>
HWY_INLINE float long_sum(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 512 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    total += sum_terms(std::min(kBlock, count - first),
                       [&](int64_t i, auto access) HWY_ATTR { return term(first + i, access); });
  }
  return static_cast<float>(total);
}

float sum(const float* x, int64_t count) {
  return long_sum(count, [x](int64_t i, auto access) HWY_ATTR { return access.load(x + i); });
}

// The weight of the maximum is 1, which would swallow small ones, so it is kept out of the sum.
HWY_INLINE void log_softmax(const float* x, Vector maximum, float* y, int64_t count) {
  Vector ties = zero();
  const float others = long_sum(count, [&](int64_t i, auto access) HWY_ATTR {
    const Vector shifted = access.valid_or(hn::Sub(access.load(x + i), maximum), splat(-kInfinity));
    const auto is_maximum = hn::Eq(shifted, zero());
    access.store(shifted, y + i);
    ties = hn::Add(ties, hn::IfThenElseZero(is_maximum, splat(1)));
    return hn::IfThenZeroElse(is_maximum, exp_of_negative(shifted));
  });
  const Vector offset = splat(std::log1p(others + (sum_of_lanes(ties) - 1)));
  for_each_vector(count, [&](int64_t i, auto access)
                             HWY_ATTR { access.store(hn::Sub(access.load(y + i), offset), y + i); });
}

// A NaN may lose the maximum here and in `softmax_block`. It still reaches the sum, and so the whole row.
void softmax(const float* x, float* y, int64_t count, bool logarithm) {
  Vector maxima = splat(-kInfinity);
  for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
    maxima = hn::Max(maxima, access.valid_or(access.load(x + i), maxima));
  });
  const Vector maximum = splat(max_of_lanes(maxima));
  if (logarithm) return log_softmax(x, maximum, y, count);
  const float total = long_sum(count, [&](int64_t i, auto access) HWY_ATTR {
    const Vector weight = exp_of_negative(hn::Sub(access.load(x + i), maximum));
    access.store(weight, y + i);
    return access.valid_or(weight, zero());
  });
  const Vector scale = splat(1 / total);
  for_each_vector(count, [&](int64_t i, auto access)
                             HWY_ATTR { access.store(hn::Mul(access.load(y + i), scale), y + i); });
}

/// Makes a row of scores ready for their exponential, and returns the largest. Without a mask
/// the scale is left for later. The row's last vector is filled with minus infinity.
template <bool kIsMasked>
HWY_INLINE float mask_row(const SoftmaxBlock& block, int64_t row) {
  float* scores = block.scores + row * block.score_stride;
  const float* mask = kIsMasked && block.mask != nullptr ? block.mask + row * block.mask_stride : nullptr;
  const bool varies = mask != nullptr && block.mask_step != 0;
  const Vector uniform = splat(mask != nullptr ? *mask : 0);
  Vector maxima = splat(-kInfinity);
  for_each_vector(block.columns, [&]<typename Access>(int64_t i, Access access) HWY_ATTR {
    Vector score = load(scores + i);
    if constexpr (kIsMasked)
      score = hn::MulAdd(score, splat(block.scale), varies ? access.load(mask + i) : uniform);
    score = access.valid_or(score, splat(-kInfinity));
    if constexpr (kIsMasked || !std::is_same_v<Access, Whole>) store(score, scores + i);
    maxima = hn::Max(maxima, score);
  });
  return max_of_lanes(maxima);
}

/// Each step is done for several rows before the next, so that their reductions across lanes overlap.
template <bool kIsMasked>
HWY_INLINE void softmax_rows(const SoftmaxBlock& block, int64_t first, int64_t rows) {
  const Vector factor = splat(kIsMasked ? kLog2E : block.scale * kLog2E);
  std::array<float, kTileRows> maxima;
  for (int64_t i = 0; i < rows; ++i) maxima[i] = mask_row<kIsMasked>(block, first + i);
  for (int64_t row = first; row < first + rows; ++row) {
    float* scores = block.scores + row * block.score_stride;
    const float previous = block.is_first ? -kInfinity : block.maxima[row];
    const float maximum = block.maxima[row] = std::max(previous, maxima[row - first]);
    // While every key so far is masked out, the weights must be 0 and not NaN.
    const Vector shift = splat(maximum == -kInfinity ? 0 : maximum);
    const auto weight_of = [&](Vector score)
                               HWY_ATTR { return exp2(hn::Mul(hn::Sub(score, shift), factor)); };
    Vector sums = zero();
    for (int64_t i = 0; i < block.columns; i += kLanes) {
      const Vector weight = weight_of(load(scores + i));
      store(weight, scores + i);
      sums = hn::Add(sums, weight);
    }
    float* totals = block.sums + row * kLanes;
    if (!block.is_first && maximum != previous) {
      const Vector decay = weight_of(splat(previous));
      store(hn::Mul(load(totals), decay), totals);
      float* result = block.results + row * block.result_width;
      for (int64_t i = 0; i < block.result_width; i += kLanes)
        store(hn::Mul(load(result + i), decay), result + i);
    }
    store(block.is_first ? sums : hn::Add(load(totals), sums), totals);
  }
}

void softmax_block(const SoftmaxBlock& arguments) {
  const SoftmaxBlock block = arguments;
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    const int64_t rows = std::min(kTileRows, block.rows - row);
    // A negative scale would turn the maximum into the minimum.
    block.mask != nullptr || block.scale < 0 ? softmax_rows<true>(block, row, rows)
                                             : softmax_rows<false>(block, row, rows);
  }
}

std::array<float, 2> layer_norm(const float* x, const float* scale, const float* bias, float epsilon,
                                float* y, int64_t count) {
  const float mean = sum(x, count) / static_cast<float>(count);
  const Vector center = splat(mean);
  const float squares = long_sum(count, [&](int64_t i, auto access) HWY_ATTR {
    const Vector deviation = access.valid_or(hn::Sub(access.load(x + i), center), zero());
    return hn::Mul(deviation, deviation);
  });
  const float inverse_deviation = 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
  const Vector factor = splat(inverse_deviation);
  for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
    const Vector normal = hn::Mul(hn::Sub(access.load(x + i), center), factor);
    access.store(hn::MulAdd(normal, access.load(scale + i), bias != nullptr ? access.load(bias + i) : zero()),
                 y + i);
  });
  return {mean, inverse_deviation};
}

}  // namespace

void add_normalization(Microkernels& table) {
  table.sum = sum;
  table.softmax = softmax;
  table.softmax_block = softmax_block;
  table.layer_norm = layer_norm;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
