#pragma once

#include <vector>

#include "ferrule/options.hpp"
#include "ferrule/report.hpp"
#include "runtime/provider_set.hpp"

namespace ferrule::detail {

struct Selection {
  /// The selected providers that started, by priority; at least one.
  ProviderSet providers;
  std::vector<FallbackEvent> events;
};

/// Starts the providers that the options select. Losing one from an `Auto` list logs a warning.
Selection start_providers(const Options& options);

}  // namespace ferrule::detail
