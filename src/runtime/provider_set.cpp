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

}  // namespace ferrule::detail
