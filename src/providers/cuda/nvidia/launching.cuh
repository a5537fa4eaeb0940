#pragma once

#include "providers/cuda/nvidia/kernels.hpp"

namespace ferrule::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

/// Every kernel calls this before it touches memory: it may have started before the previous one has ended.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <typename Args>
cudaError_t enqueue(void (*kernel)(Args), const Args& args, std::int64_t blocks, int threads,
                    const LaunchTarget& target) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(static_cast<unsigned>(threads));
  config.stream = target.stream;
  config.attrs = &overlap;
  config.numAttrs = target.overlaps_launches ? 1 : 0;
  return cudaLaunchKernelEx(&config, kernel, args);
}

}  // namespace ferrule::detail::cuda
