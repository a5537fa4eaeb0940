// Ending a run early.
#pragma once

#include <chrono>

#include "ferrule/options.hpp"

namespace ferrule::detail {

inline bool can_be_stopped(const RunOptions& options) {
  return options.cancellation || options.deadline || options.poll;
}

/// Throws if the run is cancelled or past its deadline, and calls its `poll` if that is due.
void check_not_stopped(const RunOptions& options);

/// Makes this the thread that calls a run's `poll`, from one interval on.
class PollingScope {
 public:
  explicit PollingScope(const RunOptions& options);
  PollingScope(const PollingScope&) = delete;
  PollingScope& operator=(const PollingScope&) = delete;
  ~PollingScope();

 private:
  std::chrono::nanoseconds outer_;
};

}  // namespace ferrule::detail
