#pragma once

#include <string>
#include <string_view>

namespace ferrule::detail {

/// How the names of devices and providers are compared: without surrounding white space, in lower case.
std::string normalized_name(std::string_view name);
/// The same without ONNX Runtime's suffix: "CUDAExecutionProvider" gives "cuda".
std::string provider_stem(std::string_view name);

}  // namespace ferrule::detail
