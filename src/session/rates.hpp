// How fast the providers at hand are, for `ByCost`.
#pragma once

#include "ferrule/options.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail {

/// Times small graphs on a provider that was started with `options`. Those of a built-in provider are
/// remembered for the process.
Rates rates_of(const std::shared_ptr<const Provider>& provider, const Options& options);

}  // namespace ferrule::detail
