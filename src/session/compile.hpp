#pragma once

#include <cstddef>

#include "ferrule/compile.hpp"

namespace ferrule::detail {

/// `compile`, with the size past which the weights get a file of their own.
CompileReport compile_within(std::size_t max_model_bytes, const std::filesystem::path& source,
                             const std::filesystem::path& destination, const ProviderChoice& target,
                             const CompileOptions& given);

}  // namespace ferrule::detail
