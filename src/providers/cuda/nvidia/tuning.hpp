#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "providers/cuda/nvidia/stream.hpp"
#include "providers/cuda/seam/gpu.hpp"

namespace ferrule::detail::cuda {

/// The bytes of a problem's tensors. The bias and the residual are no larger than the result.
struct Footprint {
  std::size_t x = 0;
  std::size_t weights = 0;
  std::size_t result = 0;
};

inline std::size_t bytes_of(Element type, std::int64_t count) {
  return static_cast<std::size_t>(count) * (type == Element::Float32 ? 4 : 2);
}

/// The candidate that takes the least time, or null if none can be launched. They come in the library's
/// order, and the first is taken if there is no memory to time them in.
std::unique_ptr<Routine> fastest(std::vector<std::unique_ptr<Routine>> candidates, const Footprint& footprint,
                                 const Stream& stream);

}  // namespace ferrule::detail::cuda
