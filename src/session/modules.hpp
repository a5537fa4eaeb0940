#pragma once

#include <string_view>

#include "runtime/provider_module.hpp"

namespace ferrule::detail {

/// The module libferrule_NAME.so beside this library. It is loaded on first use, and never unloaded. If it is
/// missing, or a library that it links, the error is `NotFound` and says how to get that.
const ProviderModule& load_module(std::string_view name);

/// The same error for a missing module, without loading one that is there.
void require_module(std::string_view name);

/// Makes `module` stand in for the one of this name, as a test double does. Null ends that.
void substitute_module(std::string_view name, const ProviderModule* module);
bool is_substituted(std::string_view name);

}  // namespace ferrule::detail
