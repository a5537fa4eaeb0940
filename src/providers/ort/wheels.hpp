// Finds the libraries of installed Python packages, with no help from a Python.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ferrule::detail::ort {

/// The files whose names start with `prefix` in a package's `folder`, such as "onnxruntime/capi". Those of
/// the environment that holds Ferrule come before those of the environment that holds the running program.
std::vector<std::filesystem::path> find_in_wheels(std::string_view folder, std::string_view prefix);

}  // namespace ferrule::detail::ort
