#pragma once

#include <semaphore.h>
#include <sys/types.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "base/function_ref.hpp"

namespace ferrule::detail::webgpu {

/// The thread that makes all of one device's calls into wgpu-native.
///
/// That library answers a device that is lost in a submission or a wait with a Rust panic, which ends in
/// `abort`, and has no way to report it instead. While a job runs, SIGABRT is therefore handled: on this
/// thread it stops the thread for good and fails the job, and on any other it does what it did before.
class DriverThread {
 public:
  DriverThread();
  DriverThread(const DriverThread&) = delete;
  DriverThread& operator=(const DriverThread&) = delete;
  ~DriverThread();

  /// Runs the job after those of other callers, waits for it and throws what it threw. If the thread is not
  /// alive, or dies in the job, that is a `ProviderFailure`.
  void call(FunctionRef<void()> job);

  /// False after an abort, and in a forked child.
  bool is_alive() const;
  bool is_current() const;

 private:
  class AbortTrap;
  /// POSIX's, since a signal handler may post it.
  class Semaphore {
   public:
    Semaphore() { sem_init(&value_, 0, 0); }
    void post() { sem_post(&value_); }
    void wait() {
      while (sem_wait(&value_) != 0) continue;
    }

   private:
    sem_t value_{};
  };

  void serve();

  const pid_t process_;
  std::mutex turn_;
  Semaphore posted_;
  Semaphore done_;
  /// Null tells the thread to end.
  const FunctionRef<void()>* job_ = nullptr;
  std::exception_ptr thrown_;
  std::atomic<bool> has_aborted_ = false;
  std::thread thread_;
};

}  // namespace ferrule::detail::webgpu
