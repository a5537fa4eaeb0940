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

const std::vector<ProviderEntry>& builtin_entries() {
  static const std::vector<ProviderEntry> kEntries = [] {
    std::vector<ProviderEntry> entries;
    for (const detail::BuiltinProvider& builtin : detail::builtin_providers())
      entries.push_back({.name = std::string(builtin.name), .device = {builtin.device}});
    return entries;
  }();
  return kEntries;
}

const std::vector<ProviderId>& default_order() {
  static const std::vector<ProviderId> kOrder = [] {
    const Auto selection = std::get<Auto>(default_providers());
    std::vector<ProviderId> order(selection.providers.size());
    std::ranges::transform(selection.providers, order.begin(), [](const ProviderChoice& choice) {
      return ProviderRegistry().find(choice.name).value();
    });
    return order;
  }();
  return kOrder;
}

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

ProviderId ProviderRegistry::size() const {
  return static_cast<ProviderId>(builtin_entries().size() + added_.size());
}

const ProviderEntry& ProviderRegistry::get(ProviderId id) const {
  if (id >= size())
    fail(ErrorCode::InvalidArgument, "no provider has the id {}. Ids here are below {}.", id, size());
  const std::vector<ProviderEntry>& builtins = builtin_entries();
  return id < builtins.size() ? builtins[id] : added_[id - builtins.size()];
}

std::optional<ProviderId> ProviderRegistry::find(std::string_view name) const {
  const std::string wanted = detail::normalized_name(name);
  for (ProviderId id = 0; id < size(); ++id) {
    if (get(id).name == wanted) return id;
  }
  return std::nullopt;
}

const std::vector<ProviderId>& ProviderRegistry::priority() const {
  return priority_ ? *priority_ : default_order();
}

void ProviderRegistry::set_priority(std::vector<ProviderId> order) {
  for (const ProviderId id : order) {
    const ProviderEntry& entry = get(id);
    if (std::ranges::count(order, id) > 1)
      fail(ErrorCode::InvalidArgument, "the priority order lists {} twice", detail::quote(entry.name));
  }
  priority_ = std::make_shared<const std::vector<ProviderId>>(std::move(order));
}

ProviderId ProviderRegistry::append(ProviderEntry provider) {
  provider.name = detail::normalized_name(provider.name);
  added_.push_back(std::move(provider));
  std::vector<ProviderId> order = priority();
  order.push_back(size() - 1);
  set_priority(std::move(order));
  return size() - 1;
}

}  // namespace ferrule
