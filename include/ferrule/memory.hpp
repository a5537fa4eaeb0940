// Tensors on a device, outside any session.
#pragma once

#include "ferrule/tensor.hpp"

namespace ferrule {

/// A new tensor on the host or on a CUDA or WebGPU device, whose elements are not initialized.
Tensor allocate(DataType type, const Shape& shape, DeviceId device);

/// Copies between tensors of one type and shape, wherever they are, and returns when that is done.
void copy_into(const Tensor& source, Tensor destination);

}  // namespace ferrule
