// What the libraries and the tensor cores compute, from its definition and from nothing but the seam's
// numbers.
#pragma once

#include "providers/cuda/seam/gpu.hpp"

namespace ferrule::detail::cuda {

/// Each throws `std::logic_error` for what the real library would refuse.
void compute_plainly(const Product& problem, const Operands& operands);
void compute_plainly(const Convolution& problem, const Operands& operands);
void compute_plainly(const Attention& args);

}  // namespace ferrule::detail::cuda
