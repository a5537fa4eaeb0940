#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// An error that is one provider's, so that the session may go on without that provider.
class __attribute__((visibility("default"))) ProviderFault : public Error {
 public:
  ProviderFault(const Error& error, ProviderId provider) : Error(error), provider_(provider) {}

  ProviderId provider() const { return provider_; }

 private:
  ProviderId provider_;
};

/// Throws `reworded` in place of `cause`: as the fault that `cause` was, or else as one of `provider`, unless
/// the cause lies with the model or the caller.
[[noreturn]] void blame(std::optional<ProviderId> provider, const Error& cause, const Error& reworded);

/// Whether the caller stopped the run, which is no provider's fault.
inline bool is_stop(const Error& error) {
  return error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::DeadlineExceeded;
}

}  // namespace ferrule::detail
