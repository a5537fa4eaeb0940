// Reads ONNX files into graphs without copying their weights.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "ferrule/options.hpp"
#include "ir/model.hpp"

namespace ferrule::detail {

/// Maps and reads a model. Its graph is valid, its local functions are inlined, and `Constant` nodes have
/// become weights. External data is not opened until a weight is loaded. Nodes that call one of the
/// custom operators in `options` are marked, and take precedence over functions.
Model read_model(const std::filesystem::path& path, const Options& options = {});

/// The same for bytes, which must outlive the model's weights.
Model read_model(std::span<const std::byte> bytes, const Options& options = {});

/// Whether the bytes parse as a `ModelProto`, whatever its graph may say.
bool is_model_proto(std::span<const std::byte> bytes);

}  // namespace ferrule::detail
