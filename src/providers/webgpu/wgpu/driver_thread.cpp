#include "providers/webgpu/wgpu/driver_thread.hpp"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/fail.hpp"

namespace ferrule::detail::webgpu {
namespace {

thread_local DriverThread* current = nullptr;

}  // namespace

/// Handles SIGABRT for as long as any device has a job, so that between runs the process is as it was.
class DriverThread::AbortTrap {
 public:
  AbortTrap() {
    const std::lock_guard lock(mutex);
    if (users++ > 0) return;
    struct sigaction own = {};
    own.sa_handler = on_abort;
    sigaction(SIGABRT, &own, &previous);
  }
  AbortTrap(const AbortTrap&) = delete;
  AbortTrap& operator=(const AbortTrap&) = delete;
  ~AbortTrap() {
    const std::lock_guard lock(mutex);
    struct sigaction found = {};
    if (--users > 0 || sigaction(SIGABRT, nullptr, &found) != 0) return;
    // The program may have set a handler of its own meanwhile.
    if (found.sa_handler == on_abort) sigaction(SIGABRT, &previous, nullptr);
  }

 private:
  static void on_abort(int signal) {
    if (current == nullptr) {
      sigaction(signal, &previous, nullptr);
      raise(signal);
      return;
    }
    current->has_aborted_ = true;
    current->done_.post();
    while (true) pause();
  }

  static inline std::mutex mutex;
  static inline int users = 0;
  static inline struct sigaction previous = {};
};

DriverThread::DriverThread() : process_(getpid()), thread_([this] { serve(); }) {}

DriverThread::~DriverThread() {
  if (!is_alive()) {
    thread_.detach();
    return;
  }
  job_ = nullptr;
  posted_.post();
  thread_.join();
}

void DriverThread::call(FunctionRef<void()> job) {
  if (getpid() != process_) {
    fail(ErrorCode::ProviderFailure,
         "the WebGPU device was opened before this process was forked. Make the session in the child.");
  }
  const std::lock_guard lock(turn_);
  if (!has_aborted_) {
    const AbortTrap trap;
    job_ = &job;
    posted_.post();
    done_.wait();
  }
  if (has_aborted_) fail(ErrorCode::ProviderFailure, "the WebGPU device is lost: its driver gave up");
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

bool DriverThread::is_alive() const { return !has_aborted_ && getpid() == process_; }

bool DriverThread::is_current() const { return current == this; }

void DriverThread::serve() {
  current = this;
  for (posted_.wait(); job_ != nullptr; posted_.wait()) {
    try {
      (*job_)();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    done_.post();
  }
}

}  // namespace ferrule::detail::webgpu
