#include "runtime/provider_fault.hpp"

namespace ferrule::detail {

void blame(std::optional<ProviderId> provider, const Error& cause, const Error& reworded) {
  if (const auto* fault = dynamic_cast<const ProviderFault*>(&cause))
    throw ProviderFault(reworded, fault->provider());
  const ErrorCode code = cause.code();
  const bool is_own = code == ErrorCode::ProviderFailure || code == ErrorCode::OutOfMemory ||
                      code == ErrorCode::Unsupported || code == ErrorCode::Internal;
  if (provider && is_own) throw ProviderFault(reworded, *provider);
  throw reworded;
}

}  // namespace ferrule::detail
