#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/depthwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

struct FloatRows {
  using Element = float;
  const float* const* rows;

  template <typename Access>
  static HWY_INLINE Vector load(const float* from, Access access) {
    return access.load(from);
  }
};

void depthwise_row(const DepthwiseRow& row) { convolve_depthwise(row, FloatRows{row.inputs}); }

}  // namespace

void add_depthwise(Microkernels& table) { table.depthwise_row = depthwise_row; }

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
