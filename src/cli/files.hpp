// Values in files.
#pragma once

#include <filesystem>
#include <vector>

#include "ferrule/model_info.hpp"
#include "ferrule/value.hpp"

namespace ferrule::cli {

/// Reads a .npy, .pb or .json file. A path with no extension, such as a pipe, may hold .npy or JSON.
Value read_input(const ValueInfo& input, const std::filesystem::path& path);

/// Writes each value to a file of its own, as .npy if that can hold it and else as JSON, and returns the
/// paths. Whatever the names are, the files lie directly in `folder` and differ in more than case.
std::vector<std::filesystem::path> write_outputs(const NamedValues& outputs,
                                                 const std::filesystem::path& folder);

}  // namespace ferrule::cli
