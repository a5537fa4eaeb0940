// Tensors in a device's memory. The host never reads their elements, so NumPy never sees them.
#pragma once

#include <optional>

#include "arrays.hpp"

namespace ferrule::python {

void bind_device_array(nb::module_& scope);

/// Views a `ferrule.DeviceArray` or a DLPack tensor in CUDA memory, and adds one object to `keep_alive`.
/// Anything else gives nothing.
std::optional<Tensor> to_device_tensor(nb::handle object, KeepAlive& keep_alive);

/// A `ferrule.DeviceArray` that shares the ownership of the tensor's elements.
nb::object to_device_array(const Tensor& tensor);

}  // namespace ferrule::python
