// For one axis of a Resize: which elements of the input each element of the output comes from.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/resize.hpp"

namespace ferrule::detail {

/// For each output position, the nearest input position.
Ints nearest_positions(const ResizeParams& params, const ResizedAxis& axis);

/// The output positions that take the extrapolation value. The other tables hold valid entries for them too.
Ints extrapolated_positions(const ResizeParams& params, const ResizedAxis& axis);

/// Adjacent input positions, at least one.
struct FilterWindow {
  std::int64_t first = 0;
  std::int64_t count = 1;
};

struct AxisFilter {
  /// One for each output position. None begins or ends with a weight of zero, so an infinity spreads only to
  /// the results that it has a share in.
  std::vector<FilterWindow> windows;
  /// Those of all windows, one after another.
  std::vector<double> weights;
};

/// For the linear and cubic modes.
AxisFilter axis_filter(const ResizeParams& params, const ResizedAxis& axis);

}  // namespace ferrule::detail
