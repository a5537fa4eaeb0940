#include "runtime/stops.hpp"

#include <ctime>

#include "base/fail.hpp"

namespace ferrule::detail {
namespace {

using std::chrono::nanoseconds;

// Python's poll waits for the GIL, for up to 5 ms if another thread is busy.
constexpr nanoseconds kPollInterval = std::chrono::milliseconds(100);

thread_local nanoseconds next_poll = nanoseconds::max();

/// Several times cheaper than the precise clock, which takes as long as a small step.
nanoseconds coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + nanoseconds(now.tv_nsec);
}

}  // namespace

void check_not_stopped(const RunOptions& options) {
  if (options.cancellation && options.cancellation->is_cancelled())
    fail(ErrorCode::Cancelled, "the run was cancelled");
  if (options.deadline && std::chrono::steady_clock::now() >= *options.deadline) {
    fail(ErrorCode::DeadlineExceeded, "the run did not finish by its deadline");
  }
  if (!options.poll || coarse_now() < next_poll) return;
  options.poll();
  next_poll = coarse_now() + kPollInterval;
}

PollingScope::PollingScope(const RunOptions& options) : outer_(next_poll) {
  if (options.poll) next_poll = coarse_now() + kPollInterval;
}

PollingScope::~PollingScope() { next_poll = outer_; }

}  // namespace ferrule::detail
