// The filters that Resize and GridSample share.
#pragma once

#include <cmath>

#include "ops/resample.hpp"

namespace ferrule::detail {

/// Linear and cubic filters are zero from this distance on.
constexpr int filter_radius(Interpolation mode) { return mode == Interpolation::Cubic ? 2 : 1; }

/// The weight of an element at this distance. The cubic filter is Keys's, with the coefficient `a`.
inline double filter_weight(Interpolation mode, double distance, double a) {
  const double d = std::fabs(distance);
  if (d >= filter_radius(mode)) return 0;
  if (mode == Interpolation::Linear) return 1 - d;
  return d < 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
}

}  // namespace ferrule::detail
