// The values of options, from the words that give them. Each function throws `Error` for a malformed word.
#pragma once

#include <charconv>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/options.hpp"
#include "refuse.hpp"

namespace ferrule::cli {

// CLI11's own conversion reads "010" as octal and wraps "-1" around.
template <typename Number>
Number parse_number(std::string_view text, Number least) {
  using Limits = std::numeric_limits<Number>;
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc{} && end == text.data() + text.size() && number >= least && number <= Limits::max())
    return number;
  if (least < 0) refuse("expected an integer that fits {} bits, not '{}'", Limits::digits + 1, text);
  refuse("expected {} of at least {}, not '{}'", Limits::is_integer ? "an integer" : "a number", least, text);
}

/// "by-priority", "cpu-only", "by-size[:BYTES]", "by-cost[:DIMENSION=SIZE,...]" or
/// "manual:OPERATOR=PROVIDER,...".
PlacementPolicy parse_placement(std::string_view word);

/// "NAME=SIZE".
void add_dimension_override(std::string_view word, Options& options);
/// "PROVIDER.KEY=VALUE".
void add_provider_option(std::string_view word, Options& options);

/// The providers that a call selects, and those that it defines.
class ProviderWords {
 public:
  /// Adds one to an automatic selection.
  void select(std::string name) { selected_.push_back(std::move(name)); }
  void require(std::string name);
  /// "NAME=PROVIDER" or "NAME=PROVIDER@DEVICE".
  void add_custom(std::string_view word);
  /// "NAME=LIBRARY". A custom provider of the same name is its configuration.
  void add_plugin(std::string_view word);

  /// Selects the custom providers, for a command that takes no selection.
  void select_customs();
  /// Throws if a custom provider is incomplete, or would have no effect.
  void check() const;
  /// Loads the plugins, and sets `options.providers` if any were selected.
  void apply(Options& options) const;

 private:
  struct Definition {
    Custom config;
    bool is_custom = false;
    std::optional<std::filesystem::path> library{};
  };

  Definition& define(std::string_view name);
  ProviderChoice choice_named(const std::string& name) const;

  std::vector<std::string> selected_;
  bool is_required_ = false;
  std::vector<Definition> definitions_;
};

}  // namespace ferrule::cli
