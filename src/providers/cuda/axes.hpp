// Turning shapes and strides into what kernels walk.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/attributes.hpp"
#include "ops/window.hpp"
#include "providers/cuda/seam/launch.hpp"
#include "runtime/gpu/strides.hpp"

namespace ferrule::detail::cuda {

using namespace gpu;

/// Nothing for a type that kernels cannot compute with.
std::optional<Element> element_of(DataType type);

/// A size or a stride as kernels hold it. One that does not fit is an `Unsupported` error.
Index to_index(std::int64_t value);
inline Divisor divisor_of(std::int64_t size) { return Divisor::of(to_index(size)); }

void require_few_axes(std::size_t count);

/// No size may be zero.
template <int N>
Walk<N> walk_of(const Axes& axes) {
  require_few_axes(axes.size());
  Walk<N> walk{.rank = static_cast<Index>(axes.size())};
  for (std::size_t a = 0; a < axes.size(); ++a) {
    const Axis& axis = axes[axes.size() - 1 - a];
    walk.sizes[a] = divisor_of(axis.size);
    for (int k = 0; k < N; ++k) walk.strides[a][k] = to_index(axis.strides[k]);
  }
  return walk;
}

/// For teams that take `steps` steps along each item. `neighbours` is how many items share a cache line in a
/// step.
Grid team_grid(std::int64_t items, std::int64_t steps, Index neighbours = 1);

/// A window over images of these spatial sizes, in the last of `slides`.
void set_slides(std::span<Slide, kSpatialAxes> slides, const Window& window,
                std::span<const std::int64_t> input);
/// The part of a sliding kernel's arguments that follows from the sizes.
Sliding sliding_over(DataType type, std::int64_t batch, std::int64_t channels,
                     std::span<const Slide, kSpatialAxes> slides);

}  // namespace ferrule::detail::cuda
