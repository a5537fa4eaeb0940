// The plugin libraries that have been registered with ONNX Runtime. They stay for the life of the process.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "providers/ort/library.hpp"

namespace ferrule::detail::ort {

/// Whether two names mean one provider: case does not count, and neither does a final "ExecutionProvider".
bool is_same_provider(std::string_view a, std::string_view b);

struct PluginProvider {
  std::string name;
  std::filesystem::path path;
  /// The name under which its library is registered. ONNX Runtime takes each only once.
  std::string registration;
  /// Empty if the machine has nothing that it runs on.
  std::vector<Ort::ConstEpDevice> devices;
};

/// Registers the library unless that has been done, and returns the name of its provider: `wanted`, or if
/// that is empty its only one. NVIDIA's plugins are refused, whatever they are called.
std::string load_plugin(const std::filesystem::path& path, const std::string& wanted);

std::optional<PluginProvider> find_plugin(std::string_view provider);

}  // namespace ferrule::detail::ort
