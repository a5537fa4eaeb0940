#include "base/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <system_error>
#include <thread>

#include "base/buffer.hpp"

namespace ferrule::detail {
namespace {

using Task = FunctionRef<void(std::int64_t, std::size_t)>;

// Waking a sleeper takes longer than a small operator, so a worker spins across the gaps within a run.
constexpr std::chrono::microseconds kSpinTime{500};
// Elements below which handing a range to another thread costs more than it saves.
constexpr std::int64_t kMinRangeCost = 16384;
// More ranges than threads, so that a thread that is late or slow can be helped.
constexpr std::int64_t kRangesPerThread = 4;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins until `done()` or for `kSpinTime`, and says which. It yields now and then, because the thread that
/// it waits for may need this very core.
template <typename Condition>
bool spin_until(const Condition& done) {
  constexpr int kSpinsPerYield = 256;
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (done()) return true;
      relax();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() - start < kSpinTime);
  return false;
}

class Pool {
 public:
  /// Returns false, having done nothing, if another job has the pool.
  bool try_run(std::int64_t tasks, std::size_t threads, const Task& task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_workers(threads);
    threads_ = std::min(threads, started_);
    task_ = &task;
    const auto count = static_cast<std::int64_t>(threads_);
    for (std::int64_t i = 0; i < count; ++i) {
      seats_[i].next.store(tasks * i / count, std::memory_order_relaxed);
      seats_[i].end = tasks * (i + 1) / count;
    }
    for (std::size_t i = 1; i < threads_; ++i) set_state(seats_[i], State::Invited);
    work(0);
    for (std::size_t i = 1; i < threads_; ++i) dismiss(seats_[i]);

    const std::exception_ptr error = std::exchange(error_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  enum class State : int { Idle, Invited, Working };

  /// One thread's part in a job. Seat 0 is the caller's.
  struct Seat {
    alignas(kAlignment) std::atomic<State> state{State::Idle};
    alignas(kAlignment) std::atomic<std::int64_t> next{0};
    std::int64_t end = 0;
  };

  static void set_state(Seat& seat, State state) {
    seat.state.store(state);
    seat.state.notify_all();
  }

  static void wait_while(Seat& seat, State state) {
    if (!spin_until([&] { return seat.state.load(std::memory_order_acquire) != state; }))
      seat.state.wait(state);
  }

  /// Withdraws an invitation that was not taken up, so that a job never waits for a worker to wake.
  static void dismiss(Seat& seat) {
    State invited = State::Invited;
    if (!seat.state.compare_exchange_strong(invited, State::Idle)) wait_while(seat, State::Working);
  }

  void start_workers(std::size_t threads) {
    if (started_ >= threads) return;
    // Workers inherit a full mask, so that the program's signals go to the program's threads.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      for (; started_ < threads; ++started_) std::thread(&Pool::serve, this, started_).detach();
    } catch (const std::exception&) {
      // The system has no more threads to give. The job gives the same result with those that exist.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] void serve(std::size_t thread) {
    Seat& seat = seats_[thread];
    while (true) {
      wait_while(seat, State::Idle);
      State invited = State::Invited;
      if (!seat.state.compare_exchange_strong(invited, State::Working)) continue;
      work(thread);
      set_state(seat, State::Idle);
    }
  }

  void work(std::size_t thread) {
    try {
      for (std::size_t offset = 0; offset < threads_; ++offset) {
        Seat& seat = seats_[(thread + offset) % threads_];
        while (!failed_.load(std::memory_order_relaxed)) {
          const std::int64_t index = seat.next.fetch_add(1, std::memory_order_relaxed);
          if (index >= seat.end) break;
          (*task_)(index, thread);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::array<Seat, kMaxThreads> seats_;
  std::atomic<bool> busy_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  std::size_t started_ = 1;
  std::size_t threads_ = 0;
  const Task* task_ = nullptr;
};

// The pool is never destroyed, since workers may be asleep in it when the process exits. A forked child has
// none of the workers, so it starts afresh in the same place.
Pool& pool() {
  alignas(Pool) static std::array<std::byte, sizeof(Pool)> storage;
  static Pool* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (storage.data()) Pool; });
    return new (storage.data()) Pool;
  }();
  return *instance;
}

}  // namespace

void Threads::for_each(std::int64_t tasks, Task task) const {
  if (count_ > 1 && tasks > 1) {
    const std::size_t threads = std::min({count_, kMaxThreads, static_cast<std::size_t>(tasks)});
    if (pool().try_run(tasks, threads, task)) return;
  }
  for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
}

void Threads::for_ranges(std::int64_t items, std::int64_t item_cost,
                         FunctionRef<void(std::int64_t, std::int64_t)> body) const {
  if (items <= 0) return;
  const std::int64_t min_items =
      std::max<std::int64_t>(kMinRangeCost / std::max<std::int64_t>(item_cost, 1), 1);
  const auto threads = static_cast<std::int64_t>(count_);
  if (threads == 1 || items < 2 * min_items) return body(0, items);
  std::int64_t ranges = std::min(items / min_items, threads * kRangesPerThread);
  if (ranges > threads) ranges -= ranges % threads;
  for_each(ranges, [&](std::int64_t range, std::size_t /*thread*/) {
    body(items * range / ranges, items * (range + 1) / ranges);
  });
}

}  // namespace ferrule::detail
