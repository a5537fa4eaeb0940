#pragma once

#include <memory>
#include <vector>

#include "runtime/provider.hpp"

namespace ferrule::detail {

/// Started providers and their order of priority.
class ProviderSet {
 public:
  /// Appends to the priority order.
  ProviderId register_provider(std::shared_ptr<const Provider> provider);

  /// Adds the provider for the nodes that only compute shapes, which need not be among the priorities.
  void set_host(std::shared_ptr<const Provider> provider);
  std::optional<ProviderId> host() const { return host_; }

  /// An unknown id is an error.
  const Provider& get(ProviderId id) const;
  const std::shared_ptr<const Provider>& share(ProviderId id) const { return providers_.at(id); }
  const std::vector<ProviderId>& priority() const { return priority_; }

 private:
  std::vector<std::shared_ptr<const Provider>> providers_;
  std::vector<ProviderId> priority_;
  std::optional<ProviderId> host_;
};

}  // namespace ferrule::detail
