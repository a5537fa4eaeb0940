// The ways into the code that nvcc compiles.
#pragma once

#include <cuda_runtime_api.h>

#include "providers/cuda/seam/launch.hpp"

namespace ferrule::detail::cuda {

struct LaunchTarget {
  cudaStream_t stream = nullptr;
  /// From compute capability 9 on, a kernel can be set up while the one before it still runs.
  bool overlaps_launches = false;
};

cudaError_t launch_kernel(const Launch& kernel, const LaunchTarget& target);
cudaError_t launch_attention(const Attention& kernel, const LaunchTarget& target);

}  // namespace ferrule::detail::cuda
