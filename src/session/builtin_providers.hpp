// The providers that Ferrule knows by name, and where each comes from.
#pragma once

#include <span>
#include <string_view>

#include "ferrule/registry.hpp"

namespace ferrule::detail {

/// The module that runs providers of an installed ONNX Runtime.
inline constexpr std::string_view kBridgeModule = "ort";

struct BuiltinProvider {
  std::string_view name;
  std::string_view display_name;
  DeviceType device;
  /// Empty for the CPU, which is a part of the library.
  std::string_view module;
  /// Its options are a struct in `Options`, and not in `provider_options`.
  bool has_typed_options = false;
};

std::span<const BuiltinProvider> builtin_providers();
/// By its name in lower case. Null if there is none.
const BuiltinProvider* find_builtin_provider(std::string_view name);

/// CUDA and TensorRT go through their typed options, since Ferrule owns their streams and coordinates graph
/// capture. It is an error if `custom` is one of them.
void refuse_nvidia_provider(const Custom& custom);

}  // namespace ferrule::detail
