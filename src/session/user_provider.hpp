#pragma once

#include <memory>

#include "ferrule/registry.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail {

/// Starts an entry that has `start`, and makes its `NodeProvider` one that the runtime can drive.
std::shared_ptr<const Provider> start_user_provider(const ProviderEntry& entry,
                                                    const ProviderSettings& settings);

}  // namespace ferrule::detail
