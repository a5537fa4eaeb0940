#pragma once

#include "ferrule/options.hpp"

namespace ferrule::detail::ort {

/// The options under ONNX Runtime's names. A bad one is an `InvalidArgument` error.
ProviderSettings tensorrt_settings(const TensorRtOptions& options);

}  // namespace ferrule::detail::ort
