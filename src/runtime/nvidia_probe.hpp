// What NVIDIA's providers need of a machine, found without loading any of their modules.
#pragma once

#include <optional>

#include "ferrule/error.hpp"

namespace ferrule::detail {

/// Absent if the driver has a GPU. The code is `NotFound`, unless the driver is there and broken. The driver
/// is asked once in a process.
const std::optional<Error>& why_no_nvidia_gpu();

/// Whether the system's loader finds TensorRT, as ONNX Runtime will need it to.
bool is_tensorrt_installed();

}  // namespace ferrule::detail
