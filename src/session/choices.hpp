// What the options ask for, before any provider starts.
#pragma once

#include <string>
#include <vector>

#include "ferrule/options.hpp"

namespace ferrule::detail {

/// Whether the caller left the selection to Ferrule.
bool is_default_selection(const ProviderSelection& selection);

/// The registry's entry as a choice, which for a plugin is a `Custom` one.
ProviderChoice choice_of(const ProviderEntry& entry);

/// The selected providers by priority, with their names in lower case. It is an `InvalidArgument` error if
/// there is none, if a name here or in `provider_options` is unknown, or if the placement policy needs a
/// provider that is not among them.
std::vector<ProviderChoice> selected_providers(const Options& options);

/// As messages spell it, such as "TensorRT".
std::string display_name(const ProviderChoice& choice);

}  // namespace ferrule::detail
