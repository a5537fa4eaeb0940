// What the providers can do on this machine, asked without a model.
#include "base/text.hpp"
#include "ferrule/report.hpp"
#include "session/builtin_providers.hpp"
#include "session/choices.hpp"
#include "session/modules.hpp"
#include "session/selection.hpp"

namespace ferrule {
namespace detail {
namespace {

ProviderStatus status_of(const ProviderChoice& choice, DeviceId device, const Options& options) {
  try {
    return {.name = choice.name, .device = start_provider(choice, options)->device(), .available = true};
  } catch (const Error& error) {
    return {.name = choice.name, .device = device, .reason = error.what()};
  }
}

/// The first GPU provider with kernels of Ferrule's own that has one for the operator.
std::optional<std::string_view> gpu_for(std::string_view op_type) {
  for (const std::string_view name : {"cuda", "webgpu"}) {
    try {
      const ProviderModule& module = load_module(find_builtin_provider(name)->module);
      if (module.has_operator != nullptr && module.has_operator(op_type)) return name;
    } catch (const Error&) {
      // A module that does not load has no kernels; `providers` tells why.
    }
  }
  return std::nullopt;
}

}  // namespace
}  // namespace detail

std::vector<ProviderStatus> providers(const Options& options) {
  const std::vector<ProviderChoice> selected = detail::selected_providers(options);
  std::vector<ProviderStatus> all;
  for (ProviderId id = 0; id < options.registry.size(); ++id) {
    const ProviderEntry& entry = options.registry.get(id);
    all.push_back(detail::status_of(detail::choice_of(entry), entry.device, options));
  }
  for (const ProviderChoice& choice : selected) {
    if (choice.custom && !options.registry.find(choice.name))
      all.push_back(detail::status_of(choice, choice.custom->device, options));
  }
  return all;
}

bool is_gpu_capable(std::string_view op_type) { return detail::gpu_for(op_type).has_value(); }

std::string decide_placement(std::string_view op_type, std::optional<std::uint64_t> output_bytes,
                             const PlacementPolicy& policy) {
  if (const auto* manual = std::get_if<Manual>(&policy)) {
    const auto listed = manual->providers.find(std::string(op_type));
    return listed != manual->providers.end() ? detail::normalized_name(listed->second) : "cpu";
  }
  const auto* by_size = std::get_if<BySize>(&policy);
  const bool is_small = by_size != nullptr && output_bytes && *output_bytes < by_size->gpu_threshold_bytes;
  if (is_small || std::holds_alternative<CpuOnly>(policy)) return "cpu";
  return std::string(detail::gpu_for(op_type).value_or("cpu"));
}

}  // namespace ferrule
