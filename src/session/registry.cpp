#include "ferrule/registry.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ferrule/options.hpp"
#include "session/builtin_providers.hpp"
#include "session/modules.hpp"

namespace ferrule {
namespace {

using detail::fail;

void require_free_name(const ProviderRegistry& registry, std::string_view name) {
  if (detail::normalized_name(name).empty())
    fail(ErrorCode::InvalidArgument, "a provider needs a name, by which a session can select it");
  if (registry.find(name))
    fail(ErrorCode::InvalidArgument, "there is a provider named {} already. Choose another name.",
         detail::quote(name));
}

}  // namespace

ProviderSelection default_providers() {
#ifdef __APPLE__
  Auto selection{"coreml", "cpu"};
#else
  Auto selection{"tensorrt", "cuda", "cpu"};
#endif
  selection.is_default = true;
  return selection;
}

ProviderRegistry::ProviderRegistry() {
  for (const detail::BuiltinProvider& builtin : detail::builtin_providers())
    entries_.push_back({.name = std::string(builtin.name), .device = {builtin.device}});
  const Auto order = std::get<Auto>(default_providers());
  for (const ProviderChoice& choice : order.providers) priority_.push_back(*find(choice.name));
}

ProviderId ProviderRegistry::register_provider(ProviderEntry provider) {
  require_free_name(*this, provider.name);
  if (!provider.start || provider.plugin) {
    fail(ErrorCode::InvalidArgument,
         "the provider {} needs a function `start`, and no `plugin`. Add a plugin with load_plugin.",
         detail::quote(provider.name));
  }
  return append(std::move(provider));
}

ProviderId ProviderRegistry::load_plugin(const std::filesystem::path& path, Custom config) {
  require_free_name(*this, config.name);
  detail::refuse_nvidia_provider(config);
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    fail(ErrorCode::NotFound, "there is no plugin library at {}", detail::quote(path.string()));
  const detail::ProviderModule& bridge = detail::load_module(detail::kBridgeModule);
  if (bridge.load_plugin == nullptr)
    fail(ErrorCode::Unsupported, "the bridge to ONNX Runtime loads no plugins");
  config.provider = bridge.load_plugin(path, config);
  detail::refuse_nvidia_provider(config);
  return append({.name = config.name, .device = config.device, .plugin = config});
}

const ProviderEntry& ProviderRegistry::get(ProviderId id) const {
  if (id >= size())
    fail(ErrorCode::InvalidArgument, "no provider has the id {}. Ids here are below {}.", id, size());
  return entries_[id];
}

std::optional<ProviderId> ProviderRegistry::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, detail::normalized_name(name), &ProviderEntry::name);
  if (entry == entries_.end()) return std::nullopt;
  return static_cast<ProviderId>(entry - entries_.begin());
}

void ProviderRegistry::set_priority(std::vector<ProviderId> order) {
  for (const ProviderId id : order) {
    const ProviderEntry& entry = get(id);
    if (std::ranges::count(order, id) > 1)
      fail(ErrorCode::InvalidArgument, "the priority order lists {} twice", detail::quote(entry.name));
  }
  priority_ = std::move(order);
}

ProviderId ProviderRegistry::append(ProviderEntry provider) {
  provider.name = detail::normalized_name(provider.name);
  entries_.push_back(std::move(provider));
  return priority_.emplace_back(size() - 1);
}

}  // namespace ferrule
