#include "option_values.hpp"

#include <algorithm>
#include <utility>

#include "terminal.hpp"

namespace ferrule::cli {
namespace {

using Halves = std::pair<std::string, std::string>;

/// What stands before and after the first `separator`, or the whole word and nothing.
Halves cut(std::string_view word, char separator) {
  const std::size_t at = std::min(word.find(separator), word.size());
  return {std::string(word.substr(0, at)), std::string(word.substr(std::min(at + 1, word.size())))};
}

/// The same, where `form` needs both.
Halves split(std::string_view word, char separator, std::string_view form) {
  Halves halves = cut(word, separator);
  if (halves.first.empty() || halves.second.empty()) refuse("expected {}, not '{}'", form, word);
  return halves;
}

Manual parse_manual(std::string entries) {
  Manual manual;
  do {
    auto [entry, rest] = cut(entries, ',');
    const auto [op_type, provider] = split(entry, '=', "OPERATOR=PROVIDER after 'manual:'");
    if (!manual.providers.emplace(op_type, provider).second) refuse("'{}' is listed twice", op_type);
    entries = std::move(rest);
  } while (!entries.empty());
  return manual;
}

void add_size(std::string_view word, std::map<std::string, std::int64_t>& sizes) {
  const std::size_t equals = word.rfind('=');
  if (equals == std::string_view::npos) refuse("expected NAME=SIZE, not '{}'", word);
  sizes[std::string(word.substr(0, equals))] = parse_number<std::int64_t>(word.substr(equals + 1), 1);
}

ByCost parse_by_cost(std::string entries) {
  ByCost policy;
  do {
    auto [entry, rest] = cut(entries, ',');
    add_size(entry, policy.typical_sizes);
    entries = std::move(rest);
  } while (!entries.empty());
  return policy;
}

}  // namespace

PlacementPolicy parse_placement(std::string_view word) {
  if (word == "by-priority") return ByPriority{};
  if (word == "cpu-only") return CpuOnly{};
  if (word == "by-size") return BySize{};
  if (word == "by-cost") return ByCost{};
  const auto [name, argument] = cut(word, ':');
  if (name == "by-size") return BySize{parse_number<std::uint64_t>(argument, 0)};
  if (name == "by-cost") return parse_by_cost(argument);
  if (name == "manual") return parse_manual(argument);
  refuse(
      "expected by-priority, cpu-only, by-size[:BYTES], by-cost[:DIMENSION=SIZE,...] or "
      "manual:OPERATOR=PROVIDER,..., not '{}'",
      word);
}

void add_dimension_override(std::string_view word, Options& options) {
  add_size(word, options.dimension_overrides);
}

void add_provider_option(std::string_view word, Options& options) {
  const auto [name, value] = cut(word, '=');
  const auto [provider, key] = cut(name, '.');
  if (name == word || provider.empty() || key.empty()) refuse("expected PROVIDER.KEY=VALUE, not '{}'", word);
  if (!options.provider_options[provider].emplace(key, value).second) refuse("'{}' is given twice", name);
}

void ProviderWords::require(std::string name) {
  selected_ = {std::move(name)};
  is_required_ = true;
}

void ProviderWords::add_custom(std::string_view word) {
  const auto [name, rest] = split(word, '=', "NAME=PROVIDER[@DEVICE]");
  const auto [provider, device_name] = cut(rest, '@');
  const std::optional<DeviceId> device = provider == rest ? DeviceId{} : parse_device(device_name);
  if (!device) refuse("'{}' is no device. Write it like cpu, webgpu, rocm:1 or custom:7.", device_name);
  Definition& definition = define(name);
  if (std::exchange(definition.is_custom, true)) refuse("'{}' is defined twice", name);
  definition.config.provider = provider;
  definition.config.device = *device;
}

void ProviderWords::add_plugin(std::string_view word) {
  const auto [name, library] = split(word, '=', "NAME=LIBRARY");
  if (std::exchange(define(name).library, library)) refuse("'{}' is defined twice", name);
}

void ProviderWords::select_customs() {
  for (const Definition& definition : definitions_) selected_.push_back(definition.config.name);
}

void ProviderWords::check() const {
  for (const Definition& definition : definitions_) {
    if (definition.library) continue;
    const std::string& name = definition.config.name;
    if (definition.config.provider.empty())
      refuse("--custom: '{}' needs ONNX Runtime's name for its provider, or a --plugin of its name", name);
    if (std::ranges::none_of(selected_, [&](const std::string& other) { return is_same_name(name, other); }))
      refuse("--custom defines '{}', but the call does not select it", name);
  }
}

void ProviderWords::apply(Options& options) const {
  for (const Definition& definition : definitions_) {
    if (definition.library) options.registry.load_plugin(*definition.library, definition.config);
  }
  std::vector<ProviderChoice> choices;
  choices.reserve(selected_.size());
  for (const std::string& name : selected_) choices.push_back(choice_named(name));
  if (is_required_) {
    options.providers = Require(choices.front());
  } else if (!choices.empty()) {
    options.providers = Auto(std::move(choices));
  }
}

ProviderWords::Definition& ProviderWords::define(std::string_view name) {
  for (Definition& definition : definitions_) {
    if (is_same_name(definition.config.name, name)) return definition;
  }
  return definitions_.emplace_back(Definition{.config = {.name = std::string(name)}});
}

ProviderChoice ProviderWords::choice_named(const std::string& name) const {
  for (const Definition& definition : definitions_) {
    if (!definition.library && is_same_name(definition.config.name, name)) return definition.config;
  }
  return name;
}

}  // namespace ferrule::cli
