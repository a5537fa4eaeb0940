// The providers that a session can select.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/device.hpp"

namespace ferrule {

struct Options;
// In ferrule/extend/provider.hpp.
class NodeProvider;
struct NodeInfo;
struct ProviderCandidate;

using ProviderSettings = std::map<std::string, std::string>;

/// Any other provider or plugin of an installed ONNX Runtime, apart from CUDA and TensorRT.
struct Custom {
  /// For reports and events.
  std::string name{};
  /// As ONNX Runtime names it, such as "XnnpackExecutionProvider".
  std::string provider{};
  ProviderSettings options{};
  /// The device that it really runs on.
  DeviceId device{};
};

/// A position in a `ProviderRegistry`.
using ProviderId = std::uint32_t;

/// A provider that has not started.
struct ProviderEntry {
  /// As selections and reports spell it. A registry keeps it in lower case.
  std::string name{};
  /// The device that it really runs on.
  DeviceId device{};
  /// Starts a provider of your own for one session, with its part of `Options::provider_options`, or throws.
  std::function<std::shared_ptr<NodeProvider>(const ProviderSettings&)> start{};
  /// Set by `load_plugin`.
  std::optional<Custom> plugin{};
};

/// Providers by name, and an order of priority among them. It is a value: a copy changes on its own.
///
/// It starts with the built-in providers, and with those of `default_providers` in the order. The order is
/// the selection of a session whose options name none.
class ProviderRegistry {
 public:
  /// Adds a provider of your own, last in the order. A name that is taken is an error.
  ProviderId register_provider(ProviderEntry provider);

  /// Loads a plugin provider of ONNX Runtime into the process, and adds it as `config.name`, last in the
  /// order. `config.provider` may be empty if the library has only one.
  ProviderId load_plugin(const std::filesystem::path& path, Custom config);

  /// Ids run from 0 up to this.
  ProviderId size() const;
  /// An unknown id is an error.
  const ProviderEntry& get(ProviderId id) const;
  /// Reads the name in any case.
  std::optional<ProviderId> find(std::string_view name) const;

  const std::vector<ProviderId>& priority() const;
  /// Replaces the order. A provider that is left out can still be selected by name. Unknown or repeated ids
  /// are an error.
  void set_priority(std::vector<ProviderId> order);

  /// The providers in the order that start here, with their part of `options`, and accept the node.
  std::vector<ProviderCandidate> candidates_for(const NodeInfo& node, const Options& options) const;
  std::vector<ProviderCandidate> candidates_for(const NodeInfo& node) const;

 private:
  ProviderId append(ProviderEntry provider);

  // Both are empty until they change, so that default options cost nothing here.
  std::vector<ProviderEntry> added_;
  std::shared_ptr<const std::vector<ProviderId>> priority_;
};

}  // namespace ferrule
