// The classes of ferrule/_selection.py as their C++ namesakes. Each gives nothing for an object of another
// type.
#pragma once

#include <optional>

#include "ferrule/options.hpp"
#include "objects.hpp"

namespace ferrule::python {

/// For a message about an object that is no policy.
inline constexpr std::string_view kPolicies =
    "ferrule.ByPriority(), CpuOnly(), BySize(), ByCost() or Manual({...})";

/// A name or a `ferrule.Custom`.
std::optional<ProviderChoice> to_choice(nb::handle object);
std::optional<ProviderSelection> to_selection(nb::handle object);
std::optional<PlacementPolicy> to_policy(nb::handle object);

/// A name such as "cuda:1". Anything else is an error that speaks of `what`.
DeviceId to_device(nb::handle name, std::string_view what);

}  // namespace ferrule::python
