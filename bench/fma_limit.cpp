// Prints the float32 GFLOP/s of one core on multiply-adds that touch no memory, with its widest vectors.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_limit.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

HWY_BEFORE_NAMESPACE();
namespace fma_limit::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

double measure() {
  // Enough independent sums to fill every multiplier's pipeline.
  constexpr int kChains = HWY_TARGET == HWY_AVX2 ? 12 : 24;
  constexpr int kSteps = 1'000'000;
  const hn::ScalableTag<float> tag;
  volatile float opaque = 1e-3F;
  std::array<hn::Vec<decltype(tag)>, kChains> sums;
  FERRULE_UNROLL for (int chain = 0; chain < kChains; ++chain) sums[chain] = hn::Set(tag, opaque);
  const auto factor = hn::Set(tag, opaque);

  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < kSteps; ++step) {
    FERRULE_UNROLL for (int chain = 0; chain < kChains; ++chain) sums[chain] =
        hn::MulAdd(factor, factor, sums[chain]);
  }
  FERRULE_UNROLL for (int chain = 0; chain < kChains; ++chain) opaque = hn::GetLane(sums[chain]);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kSteps * kChains * static_cast<double>(hn::Lanes(tag)) / time.count();
}

}  // namespace fma_limit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fma_limit {

HWY_EXPORT(measure);

double best_of(int rounds) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) best = std::max(best, HWY_DYNAMIC_DISPATCH(measure)());
  return best;
}

}  // namespace fma_limit

int main() { std::printf("%.1f\n", fma_limit::best_of(200)); }
#endif
