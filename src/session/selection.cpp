#include "session/selection.hpp"

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "providers/cpu/provider.hpp"
#include "runtime/nvidia_probe.hpp"
#include "session/builtin_providers.hpp"
#include "session/choices.hpp"
#include "session/modules.hpp"
#include "session/user_provider.hpp"

namespace ferrule::detail {
namespace {

ProviderSettings settings_of(std::string_view name, const Options& options) {
  for (const auto& [provider, settings] : options.provider_options) {
    if (normalized_name(provider) == name) return settings;
  }
  return {};
}

/// The module finds the provider's settings under its name in lower case, and a `Custom` one's in the choice.
std::shared_ptr<const Provider> start_in(std::string_view module, ProviderChoice choice, Options options) {
  ProviderSettings settings = settings_of(choice.name, options);
  options.provider_options.clear();
  if (choice.custom) {
    settings.merge(choice.custom->options);
    choice.custom->options = std::move(settings);
  } else if (!settings.empty()) {
    options.provider_options.emplace(choice.name, std::move(settings));
  }
  return load_module(module).start(choice, options);
}

void require_nvidia_gpu(std::string_view module) {
  if (is_substituted(module)) return;
  // First, since a driver that has a GPU takes a good part of a second to start.
  require_module(module);
  if (const std::optional<Error>& reason = why_no_nvidia_gpu()) throw Error(*reason);
}

/// Spares a session that did not ask for TensorRT the time to load ONNX Runtime.
void require_tensorrt() {
  if (is_substituted(kBridgeModule)) return;
  require_module(kBridgeModule);
  // A broken driver is left for the CUDA provider to warn of.
  if (const std::optional<Error>& reason = why_no_nvidia_gpu())
    throw Error(ErrorCode::NotFound, reason->what());
  if (!is_tensorrt_installed())
    fail(ErrorCode::NotFound,
         "there is no libnvinfer.so.10. Install TensorRT and onnxruntime-gpu; see docs/bridge.md.");
}

std::shared_ptr<const Provider> start_builtin(const BuiltinProvider& builtin, const ProviderChoice& choice,
                                              const Options& options) {
  if (builtin.has_typed_options && !settings_of(builtin.name, options).empty()) {
    fail(ErrorCode::InvalidArgument,
         "it takes no provider_options. Set the fields of the option '{0}' instead, or the flags --{0}-*.",
         builtin.name);
  }
  if (builtin.module.empty()) return cpu::make_provider(options.cpu);
  if (builtin.name == "cuda") require_nvidia_gpu(builtin.module);
  return start_in(builtin.module, choice, options);
}

/// A value's device says whose memory it is in, so each may have only one.
void require_own_device(const Provider& provider, const ProviderSet& earlier) {
  for (const ProviderId id : earlier.priority()) {
    const Provider& other = earlier.get(id);
    if (!provider.memory() || !other.memory() || provider.memory()->id() != other.memory()->id()) continue;
    fail(ErrorCode::InvalidArgument, "it has memory on {}, and so has {}. Select one of them.",
         provider.memory()->id(), other.display_name());
  }
}

std::string causes_of(std::span<const Loss> losses) {
  std::string lines;
  for (const Loss& loss : losses) lines += (lines.empty() ? "" : "\n") + loss.event.error;
  return lines;
}

bool is_listed(std::string_view provider, const PlacementPolicy& policy) {
  const auto* manual = std::get_if<Manual>(&policy);
  return manual != nullptr && std::ranges::any_of(manual->providers, [&](const auto& entry) {
           return normalized_name(entry.second) == provider;
         });
}

}  // namespace

std::shared_ptr<const Provider> start_provider(const ProviderChoice& choice, const Options& options) {
  try {
    if (const BuiltinProvider* builtin = find_builtin_provider(choice.name))
      return start_builtin(*builtin, choice, options);
    if (choice.custom) return start_in(kBridgeModule, choice, options);
    const ProviderEntry& entry = options.registry.get(options.registry.find(choice.name).value());
    return start_user_provider(entry, settings_of(choice.name, options));
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorCode::ProviderFailure, "{}", printable(error.what()));
  }
}

Selection start_providers(const Options& options, std::vector<Loss> lost) {
  const bool is_default = is_default_selection(options.providers);
  const std::vector<ProviderChoice> unasked = std::get<Auto>(default_providers()).providers;
  Selection selection{{}, std::move(lost)};
  for (const ProviderChoice& choice : selected_providers(options)) {
    if (is_lost(choice.name, selection.losses)) continue;
    const bool is_named = !is_default ||
                          std::ranges::count(unasked, choice.name, &ProviderChoice::name) == 0 ||
                          is_listed(choice.name, options.placement);
    try {
      if (!is_named && choice.name == "tensorrt") require_tensorrt();
      const std::shared_ptr<const Provider> provider = start_provider(choice, options);
      require_own_device(*provider, selection.providers);
      selection.providers.register_provider(provider);
      if (choice.name == "cpu") selection.providers.set_host(provider);
    } catch (const Error& error) {
      std::string cause = fmt::format("the {} provider cannot start: {}", display_name(choice), error.what());
      selection.losses.push_back(
          {{choice.name, std::move(cause)}, !is_named && error.code() == ErrorCode::NotFound});
    }
  }
  if (selection.providers.priority().empty()) {
    // The absence of a provider that nobody asked for is the least likely cause.
    std::ranges::stable_partition(selection.losses, std::logical_not(), &Loss::is_quiet);
    fail(ErrorCode::ProviderFailure, "{}", causes_of(selection.losses));
  }
  if (!selection.providers.host()) selection.providers.set_host(cpu::make_provider({}));
  return selection;
}

bool is_lost(std::string_view provider, std::span<const Loss> losses) {
  return std::ranges::any_of(losses, [&](const Loss& loss) { return loss.event.provider == provider; });
}

void warn(std::string_view message) {
  // Unlike fmt::print, fputs does not throw if the stream is closed.
  std::fputs(fmt::format("ferrule: warning: {}\n", message).c_str(), stderr);
}

void warn_of(std::span<const Loss> losses) {
  for (const Loss& loss : losses) {
    if (!loss.is_quiet) warn(loss.event.error);
  }
}

}  // namespace ferrule::detail
