// Tells by its content what a file is, for the messages about files that people mistake for models.
#pragma once

#include <optional>
#include <string_view>

#include "onnx/wire.hpp"

namespace ferrule::detail {

// Both return words that follow "it is": what the file is, then a sentence on what to do.

/// Recognizes what a failed download leaves in place of any file.
std::optional<std::string_view> describe_failed_download(Bytes file);

/// Recognizes that, other formats, and a model that is cut short. Ask only about a file that could not be
/// parsed: ONNX has no signature, so a model may by chance hold another format's.
std::optional<std::string_view> describe_non_model(Bytes file);

}  // namespace ferrule::detail
