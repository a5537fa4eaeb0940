// Matrix products with float32 sums.
#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "base/float16.hpp"
#include "providers/cpu/simd/bfloat16-inl.hpp"
#include "providers/cpu/simd/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

void widen_panel(const float* pairs, int64_t pair_rows, float* panel) {
  for (int64_t row = 0; row < pair_rows; ++row, pairs += kPanelWidth, panel += 2 * kPanelWidth) {
    FERRULE_UNROLL for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      const Vector both = load(pairs + column);
      store(first_of_pairs(both), panel + column);
      store(second_of_pairs(both), panel + kPanelWidth + column);
    }
  }
}

void widen_halves(const std::uint16_t* x, float* y, int64_t count) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
  const hn::Rebind<hwy::float16_t, Tag> half_tag;
  for (int64_t i = 0; i < count; i += kLanes)
    store(hn::PromoteTo(kTag, hn::LoadU(half_tag, reinterpret_cast<const hwy::float16_t*>(x + i))), y + i);
#else
  // Highway's own loop makes numbers of infinity and NaN.
  std::transform(x, x + count, y, [](std::uint16_t bits) { return Float16{bits}.to_float(); });
#endif
}

}  // namespace

void add_gemm(Microkernels& table) {
  table.panel_width = kPanelWidth;
  table.gemm_panel = gemm_panel<add_product>;
  table.widen_panel = widen_panel;
  table.widen_halves = widen_halves;
#if HWY_TARGET == HWY_AVX3
  if (!has_pair_products()) return;
  table.gemm_pairs = gemm_panel<add_pair_products>;
  table.round_to_pairs = round_to_pairs;
  table.prefers_pairs = has_fast_pair_products();
#endif
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
