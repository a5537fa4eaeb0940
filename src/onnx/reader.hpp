// Reads ONNX files into graphs without copying their weights.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "ir/model.hpp"

namespace ferrule::detail {

/// Maps and reads a model. Its graph is valid, its local functions are inlined, and `Constant` nodes have
/// become weights. External data is not opened until a weight is loaded.
Model read_model(const std::filesystem::path& path, std::span<const std::filesystem::path> data_folders = {});

/// The same for bytes, which must outlive the model's weights.
Model read_model(std::span<const std::byte> bytes, std::span<const std::filesystem::path> data_folders = {});

}  // namespace ferrule::detail
