// What a provider's module, libferrule_NAME.so, gives the library.
#pragma once

#include <memory>

#include "ferrule/options.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail {

struct ProviderModule {
  /// Checks the provider's options and starts it for one session, or throws an error that says what it lacks.
  /// The choice's name is in lower case.
  std::shared_ptr<const Provider> (*start)(const ProviderChoice& choice, const Options& options);
};

}  // namespace ferrule::detail

extern "C" __attribute__((visibility("default"))) const ferrule::detail::ProviderModule*
ferrule_provider_module();
