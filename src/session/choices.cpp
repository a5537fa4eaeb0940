#include "session/choices.hpp"

#include <algorithm>
#include <span>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "session/builtin_providers.hpp"

namespace ferrule::detail {
namespace {

bool lists(std::span<const ProviderChoice> choices, std::string_view name) {
  return std::ranges::count(choices, normalized_name(name), &ProviderChoice::name) > 0;
}

std::string known_names(const ProviderRegistry& registry) {
  std::vector<std::string> names;
  names.reserve(registry.size());
  for (ProviderId id = 0; id < registry.size(); ++id) names.push_back(printable(registry.get(id).name));
  return fmt::format("{}", fmt::join(names, ", "));
}

ProviderChoice resolve_custom(const Custom& custom, const ProviderRegistry& registry) {
  ProviderChoice choice(custom);
  choice.name = normalized_name(custom.name);
  if (choice.name.empty() || custom.provider.empty()) {
    fail(ErrorCode::InvalidArgument,
         "a Custom provider needs a name for reports and ONNX Runtime's name for it, and has {} and {}",
         quote(custom.name), quote(custom.provider));
  }
  refuse_nvidia_provider(custom);
  if (registry.find(choice.name)) {
    fail(ErrorCode::InvalidArgument,
         "there is a provider named {} already. Give the Custom one another name.", quote(custom.name));
  }
  return choice;
}

ProviderChoice resolve(const ProviderChoice& choice, const ProviderRegistry& registry) {
  if (choice.custom) return resolve_custom(*choice.custom, registry);
  const std::optional<ProviderId> id = registry.find(choice.name);
  if (!id) {
    fail(ErrorCode::InvalidArgument, "there is no provider named {}. The names are: {}.", quote(choice.name),
         known_names(registry));
  }
  return choice_of(registry.get(*id));
}

std::vector<ProviderChoice> resolve_all(const Options& options) {
  if (const auto* required = std::get_if<Require>(&options.providers))
    return {resolve(required->provider, options.registry)};
  std::vector<ProviderChoice> choices;
  if (is_default_selection(options.providers)) {
    for (const ProviderId id : options.registry.priority())
      choices.push_back(choice_of(options.registry.get(id)));
    return choices;
  }
  for (const ProviderChoice& given : std::get<Auto>(options.providers).providers) {
    ProviderChoice choice = resolve(given, options.registry);
    if (lists(choices, choice.name))
      fail(ErrorCode::InvalidArgument, "providers lists {} twice", display_name(choice));
    choices.push_back(std::move(choice));
  }
  return choices;
}

void require_known(std::string_view name, std::string_view option, const Options& options,
                   std::span<const ProviderChoice> choices) {
  if (options.registry.find(name) || lists(choices, name)) return;
  fail(ErrorCode::InvalidArgument, "{} names {}, which is no provider. The names are: {}.", option,
       quote(name), known_names(options.registry));
}

void check_provider_options(const Options& options, std::span<const ProviderChoice> choices) {
  std::vector<ProviderChoice> seen;
  for (const auto& [name, settings] : options.provider_options) {
    require_known(name, "provider_options", options, choices);
    if (lists(seen, name)) fail(ErrorCode::InvalidArgument, "provider_options names {} twice", quote(name));
    seen.emplace_back(normalized_name(name));
  }
}

/// The name of the policy, if it sends nodes to the CPU whichever providers accept them.
std::optional<std::string_view> policy_that_needs_cpu(const PlacementPolicy& policy) {
  if (std::holds_alternative<CpuOnly>(policy)) return "CpuOnly";
  if (std::holds_alternative<Manual>(policy)) return "Manual";
  if (std::holds_alternative<ByCost>(policy)) return "ByCost";
  const auto* by_size = std::get_if<BySize>(&policy);
  if (by_size != nullptr && by_size->gpu_threshold_bytes > 0) return "BySize";
  return std::nullopt;
}

void check_policy(const Options& options, std::span<const ProviderChoice> choices) {
  const auto require_selected = [&](std::string_view policy, std::string_view provider) {
    if (lists(choices, provider)) return;
    require_known(provider, policy, options, choices);
    const std::string conflict = std::holds_alternative<Require>(options.providers)
                                     ? fmt::format("contradicts Require({})", quote(choices.front().name))
                                     : "is not selected";
    fail(ErrorCode::InvalidArgument,
         "the placement policy {} puts nodes on {}, which {}. List it among the providers, with Auto or "
         "--providers.",
         policy, quote(provider), conflict);
  };
  if (const auto policy = policy_that_needs_cpu(options.placement)) require_selected(*policy, "cpu");
  if (const auto* manual = std::get_if<Manual>(&options.placement)) {
    for (const auto& [op_type, provider] : manual->providers) require_selected("Manual", provider);
  }
  if (const auto* by_cost = std::get_if<ByCost>(&options.placement)) {
    for (const auto& [name, rates] : by_cost->rates) require_known(name, "ByCost", options, choices);
  }
}

}  // namespace

bool is_default_selection(const ProviderSelection& selection) {
  const auto* given = std::get_if<Auto>(&selection);
  if (given == nullptr || !given->is_default) return false;
  const Auto standard = std::get<Auto>(default_providers());
  return std::ranges::equal(given->providers, standard.providers, {}, &ProviderChoice::name,
                            &ProviderChoice::name);
}

ProviderChoice choice_of(const ProviderEntry& entry) {
  ProviderChoice choice(entry.name);
  choice.custom = entry.plugin;
  return choice;
}

std::vector<ProviderChoice> selected_providers(const Options& options) {
  std::vector<ProviderChoice> choices = resolve_all(options);
  if (choices.empty())
    fail(ErrorCode::InvalidArgument, "providers is empty. Name at least one, such as 'cpu'.");
  check_provider_options(options, choices);
  check_policy(options, choices);
  return choices;
}

std::string display_name(const ProviderChoice& choice) {
  if (const BuiltinProvider* builtin = find_builtin_provider(choice.name))
    return std::string(builtin->display_name);
  return printable(choice.custom ? choice.custom->name : choice.name);
}

}  // namespace ferrule::detail
