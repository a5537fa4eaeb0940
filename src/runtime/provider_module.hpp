// What a provider's module, libferrule_NAME.so, gives the library.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "ferrule/options.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail {

/// The device of the `directml` provider, whose id spells "DML".
inline constexpr DeviceType kDirectMlDevice = DeviceType::custom(0x444D4C);

struct ProviderModule {
  /// Checks the provider's options and starts it for one session, or throws an error that says what it lacks.
  /// The code `NotFound` means that a part is not installed; any other, that it is broken or an option is
  /// bad. The choice's name is in lower case. A plugin arrives as a `Custom` choice.
  std::shared_ptr<const Provider> (*start)(const ProviderChoice& choice, const Options& options);

  /// For a GPU provider: whether it has a kernel for the standard operator. It needs no device.
  bool (*has_operator)(std::string_view op_type) = nullptr;

  /// For the bridge: loads a plugin library into the process, once however often it is asked to. Returns ONNX
  /// Runtime's name for the provider, which is `config.provider` or else the library's only one.
  std::string (*load_plugin)(const std::filesystem::path& path, const Custom& config) = nullptr;
};

}  // namespace ferrule::detail

extern "C" __attribute__((visibility("default"))) const ferrule::detail::ProviderModule*
ferrule_provider_module();
