#include "runtime/provider_set.hpp"

#include <algorithm>

namespace ferrule::detail {

ProviderId ProviderSet::register_provider(std::shared_ptr<const Provider> provider) {
  providers_.push_back(std::move(provider));
  return priority_.emplace_back(static_cast<ProviderId>(providers_.size() - 1));
}

void ProviderSet::set_host(std::shared_ptr<const Provider> provider) {
  host_ = static_cast<ProviderId>(std::ranges::find(providers_, provider) - providers_.begin());
  if (host_ == providers_.size()) providers_.push_back(std::move(provider));
}

const Provider& ProviderSet::get(ProviderId id) const {
  if (id >= providers_.size()) fail(ErrorCode::InvalidArgument, "no provider has the id {}", id);
  return *providers_[id];
}

void ProviderSet::set_priority(std::vector<ProviderId> order) {
  std::vector<bool> seen(providers_.size());
  for (const ProviderId id : order) {
    const Provider& provider = get(id);
    if (seen[id])
      fail(ErrorCode::InvalidArgument, "the priority order lists {} twice", provider.display_name());
    seen[id] = true;
  }
  priority_ = std::move(order);
}

std::vector<Candidate> ProviderSet::candidates_for(const Node& node) const {
  std::vector<Candidate> candidates;
  for (const ProviderId id : priority_) {
    Support support = providers_[id]->supports(node);
    if (support.is_supported()) candidates.push_back({id, std::move(support)});
  }
  return candidates;
}

}  // namespace ferrule::detail
