#pragma once

#include <cudnn_graph.h>

#include "providers/cuda/nvidia/stream.hpp"
#include "providers/cuda/seam/gpu.hpp"

namespace ferrule::detail::cuda {

/// Convolutions through cuDNN's graph API. The stream's device must be current in these calls.
class Cudnn {
 public:
  explicit Cudnn(const Stream& stream);

  std::unique_ptr<Routine> plan(const Convolution& problem, Choice choice) const;

 private:
  const Stream& stream_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace ferrule::detail::cuda
