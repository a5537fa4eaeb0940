#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ferrule/options.hpp"
#include "ferrule/report.hpp"
#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// A selected provider that a session does without.
struct Loss {
  FallbackEvent event;
  /// The caller did not name it, and it is not installed.
  bool is_quiet = false;
};

struct Selection {
  /// The selected providers that started, by priority; at least one.
  ProviderSet providers;
  std::vector<Loss> losses;
};

/// Starts the providers that the options select, but for those that are `lost` already. If none starts, the
/// error lists every cause.
Selection start_providers(const Options& options, std::vector<Loss> lost = {});

/// Starts one of `selected_providers`, or of the options' registry.
std::shared_ptr<const Provider> start_provider(const ProviderChoice& choice, const Options& options);

bool is_lost(std::string_view provider, std::span<const Loss> losses);

/// Logs a warning for each that is not quiet.
void warn_of(std::span<const Loss> losses);
/// Prints a line on standard error.
void warn(std::string_view message);

}  // namespace ferrule::detail
