#pragma once

#include <cstddef>

#include "ferrule/compile.hpp"
#include "ir/model.hpp"

namespace ferrule::detail {

/// `compile`, with the size past which the weights get a file of their own.
CompileReport compile_within(std::size_t max_model_bytes, const std::filesystem::path& source,
                             const std::filesystem::path& destination, const ProviderChoice& target,
                             const CompileOptions& given);

/// Writes a model that has just been read as standard ONNX, simplified unless the options say otherwise. It
/// takes the place of any file at `destination`.
void save_simplified(Model model, const Options& options, const std::filesystem::path& destination);

}  // namespace ferrule::detail
