#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ferrule::detail {

/// Work that one worker of the thread pool does while its sender goes on. It may start jobs of its own: while
/// errands are out, a job takes only its even share of the pool. The owner keeps calls of `send`, `withdraw`
/// and `finish` from overlapping, and keeps the errand alive until it is withdrawn or finished.
class Errand {
 public:
  virtual ~Errand() = default;

  /// Has an idle worker call `run`, and returns false if there is none. The pool grows to `threads`, which
  /// counts the sender.
  bool send(std::size_t threads);
  /// Takes back an errand that was sent, and returns false if its worker has begun.
  bool withdraw() const;

  /// Does not throw, and ends by calling `finish`.
  virtual void run() = 0;

 protected:
  /// Frees the worker at once, so that whoever learns that the errand is over can also have the worker.
  void finish() const;

 private:
  std::size_t worker_ = 0;
};

/// Returns once `signal` is no longer `seen`. Like a worker, it spins briefly and then sleeps until notified.
void await_change(const std::atomic<std::uint32_t>& signal, std::uint32_t seen);

}  // namespace ferrule::detail
