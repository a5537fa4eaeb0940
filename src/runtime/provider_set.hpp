#pragma once

#include <memory>
#include <vector>

#include "runtime/provider.hpp"

namespace ferrule::detail {

struct Candidate {
  ProviderId provider;
  Support support;
};

/// Started providers and their order of priority. It is a value: a copy can be reordered on its own.
class ProviderSet {
 public:
  /// Appends to the priority order.
  ProviderId register_provider(std::shared_ptr<const Provider> provider);

  /// Adds the provider for the nodes that only compute shapes, which need not be among the priorities.
  void set_host(std::shared_ptr<const Provider> provider);
  std::optional<ProviderId> host() const { return host_; }

  /// An unknown id is an error.
  const Provider& get(ProviderId id) const;
  const std::vector<ProviderId>& priority() const { return priority_; }
  /// Replaces the order; a provider that is left out is not asked. Unknown or repeated ids are an error.
  void set_priority(std::vector<ProviderId> order);

  /// The providers that accept the node, by priority.
  std::vector<Candidate> candidates_for(const Node& node) const;

 private:
  std::vector<std::shared_ptr<const Provider>> providers_;
  std::vector<ProviderId> priority_;
  std::optional<ProviderId> host_;
};

}  // namespace ferrule::detail
