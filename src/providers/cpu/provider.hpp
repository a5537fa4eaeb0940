#pragma once

#include <memory>

#include "ferrule/options.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail::cpu {

/// Starts the CPU provider. An option that it cannot honour is an error.
std::shared_ptr<const Provider> make_provider(const CpuOptions& options);

/// All that the layout of packed weights depends on, apart from the model and the build of Ferrule.
std::string packing_key(const CpuOptions& options);

}  // namespace ferrule::detail::cpu
