#include "providers/ort/plugins.hpp"

#include <algorithm>
#include <mutex>

#include "base/text.hpp"

namespace ferrule::detail::ort {
namespace {

struct Plugins {
  std::mutex mutex;
  std::vector<PluginProvider> providers;

  const PluginProvider* find(std::string_view name) const {
    const auto found = std::ranges::find_if(
        providers, [&](const PluginProvider& each) { return is_same_provider(each.name, name); });
    return found != providers.end() ? &*found : nullptr;
  }
};

Plugins& plugins() {
  static auto* const all = new Plugins;
  return *all;
}

/// A plugin that finds no device does not tell its name, so it gets that of its registration.
std::vector<PluginProvider> register_library(const std::filesystem::path& path,
                                             const std::string& registration) {
  Ort::Env& environment = library().environment;
  const std::vector<Ort::ConstEpDevice> before = environment.GetEpDevices();
  environment.RegisterExecutionProviderLibrary(registration.c_str(), path);
  std::vector<PluginProvider> added;
  for (const Ort::ConstEpDevice& device : environment.GetEpDevices()) {
    const OrtEpDevice* address = device;
    if (std::ranges::any_of(before, [&](const OrtEpDevice* old) { return old == address; })) continue;
    auto provider = std::ranges::find(added, std::string_view(device.EpName()), &PluginProvider::name);
    if (provider == added.end()) provider = added.insert(provider, {device.EpName(), path, registration, {}});
    provider->devices.push_back(device);
  }
  if (added.empty()) added.push_back({registration, path, registration, {}});
  return added;
}

/// Many plugins take whatever name they are registered under, so the name alone proves nothing.
void refuse_nvidia(const PluginProvider& provider) {
  std::string marks = provider.name + ' ' + provider.path.filename().string();
  for (const Ort::ConstEpDevice& device : provider.devices) marks += fmt::format(" {}", device.EpVendor());
  marks = normalized_name(marks);
  for (const std::string_view word : {"cuda", "tensorrt", "nvidia"}) {
    if (marks.find(word) == std::string::npos) continue;
    fail(ErrorCode::InvalidArgument,
         "the plugin {} is CUDA or TensorRT under another name. Select 'cuda' or 'tensorrt' instead, with "
         "their own options.",
         quote(provider.path.string()));
  }
}

[[noreturn]] void refuse_second(const PluginProvider& first) {
  fail(ErrorCode::InvalidArgument,
       "this process already has a provider {}, from {}. Load only one of the two.", quote(first.name),
       quote(first.path.string()));
}

std::string choose(const std::vector<PluginProvider>& providers, const std::string& wanted) {
  std::vector<std::string> names;
  for (const PluginProvider& provider : providers) {
    if (wanted.empty() ? providers.size() == 1 : is_same_provider(provider.name, wanted))
      return provider.name;
    names.push_back(quote(provider.name));
  }
  fail(ErrorCode::InvalidArgument, "the plugin {} has {}. Give {} as the config's provider.",
       quote(providers.front().path.string()), fmt::join(names, " and "),
       names.size() == 1 ? "that" : "one of them");
}

}  // namespace

bool is_same_provider(std::string_view a, std::string_view b) { return provider_stem(a) == provider_stem(b); }

std::string load_plugin(const std::filesystem::path& path, const std::string& wanted) {
  Ort::Env& environment = library().environment;
  // ONNX Runtime would look for a relative path beside its own library.
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(path, error);
  if (error) fail(ErrorCode::NotFound, "{}: {}", quote(path.string()), error.message());

  Plugins& all = plugins();
  const std::lock_guard lock(all.mutex);
  if (const auto first = std::ranges::find(all.providers, file, &PluginProvider::path);
      wanted.empty() && first != all.providers.end()) {
    std::vector<PluginProvider> siblings = all.providers;
    std::erase_if(siblings,
                  [&](const PluginProvider& each) { return each.registration != first->registration; });
    return choose(siblings, wanted);
  }
  if (const PluginProvider* same = all.find(wanted)) {
    if (same->path != file) refuse_second(*same);
    return same->name;
  }
  // Also a library that is known: it may call its provider by whatever name it is registered under.
  std::string registration = wanted.empty() ? file.stem().string() : wanted;
  while (std::ranges::count(all.providers, registration, &PluginProvider::registration) > 0)
    registration += '_';
  return translating(Stage::Build, [&] {
    const std::vector<PluginProvider> added = register_library(file, registration);
    try {
      for (const PluginProvider& provider : added) refuse_nvidia(provider);
      std::string name = choose(added, wanted);
      if (const PluginProvider* other = all.find(name)) refuse_second(*other);
      all.providers.insert(all.providers.end(), added.begin(), added.end());
      return name;
    } catch (const Error&) {
      environment.UnregisterExecutionProviderLibrary(registration.c_str());
      throw;
    }
  });
}

std::optional<PluginProvider> find_plugin(std::string_view provider) {
  const std::lock_guard lock(plugins().mutex);
  const PluginProvider* found = plugins().find(provider);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

}  // namespace ferrule::detail::ort
