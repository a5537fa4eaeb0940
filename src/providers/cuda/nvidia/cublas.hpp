#pragma once

#include <cublasLt.h>

#include "providers/cuda/nvidia/stream.hpp"
#include "providers/cuda/seam/gpu.hpp"

namespace ferrule::detail::cuda {

/// Matrix products through cuBLASLt. The stream's device must be current in these calls.
class Cublas {
 public:
  explicit Cublas(const Stream& stream);

  std::unique_ptr<Routine> plan(const Product& problem, Choice choice) const;

 private:
  const Stream& stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace ferrule::detail::cuda
