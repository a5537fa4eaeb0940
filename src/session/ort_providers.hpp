#pragma once

#include <span>
#include <string_view>

#include "ferrule/ort.hpp"

namespace ferrule::detail {

/// Sets the selection, the registry and the providers' own options.
void select_ort_providers(std::span<const ferrule::ort::ProviderRequest> requests, bool may_use_cpu,
                          Options& options);

/// Whether a setting has the value that asks for nothing, so that one which is not supported may have it.
bool is_switched_off(std::string_view value);

/// Whether `key` is among `patterns`, in which a last `*` stands for any ending.
bool matches_any(std::string_view key, std::span<const std::string_view> patterns);

}  // namespace ferrule::detail
