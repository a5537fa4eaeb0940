#include "base/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <mutex>
#include <span>
#include <system_error>
#include <thread>

#include "base/buffer.hpp"
#include "base/errand.hpp"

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

template <typename T>
void wait_while(const std::atomic<T>& variable, T value) {
  if (!spin_until([&] { return variable.load(std::memory_order_acquire) != value; })) variable.wait(value);
}

/// The tasks that one thread of a job starts on. A job's ranges form a ring.
struct alignas(kAlignment) Range {
  std::atomic<std::int64_t> next{0};
  std::int64_t end = 0;
  Range* neighbor = nullptr;
};

struct alignas(kAlignment) Job {
  template <typename Callback>
  void work(Range& first, std::size_t thread, const Callback& after_each_task) {
    try {
      Range* range = &first;
      do {
        while (!failed.load(std::memory_order_relaxed)) {
          const std::int64_t index = range->next.fetch_add(1, std::memory_order_relaxed);
          if (index >= range->end) break;
          task(index, thread);
          after_each_task();
        }
        range = range->neighbor;
      } while (range != &first);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  Task task;
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
};

/// A worker's place in the pool. Only whoever has taken it may invite the worker.
struct Seat {
  enum class State : int { Idle, Invited, Working };
  /// An errand, or else a part in a job.
  struct Work {
    Errand* errand = nullptr;
    Job* job = nullptr;
    Range* first = nullptr;
    std::size_t thread = 0;
  };

  bool take() {
    return !taken.load(std::memory_order_relaxed) && !taken.exchange(true, std::memory_order_acquire);
  }
  void release() { taken.store(false, std::memory_order_release); }

  void invite(const Work& next) {
    work = next;
    state.store(State::Invited);
    state.notify_all();
  }
  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
  /// Ends an invitation that was not taken up, so that nobody ever waits for a worker to wake.
  bool withdraw() { return change(State::Invited, State::Idle); }

  [[noreturn]] void serve() {
    while (true) {
      wait_while(state, State::Idle);
      if (!change(State::Invited, State::Working)) continue;
      if (work.errand != nullptr) {
        work.errand->run();
      } else {
        work.job->work(*work.first, work.thread, [] {});
      }
      // An errand frees its seat before it returns, so the next invitation may be here already.
      if (change(State::Working, State::Idle)) state.notify_all();
    }
  }

  alignas(kAlignment) std::atomic<State> state{State::Idle};
  Work work;
  alignas(kAlignment) std::atomic<bool> taken{false};
  Range range;
};

class Pool {
 public:
  void run(std::int64_t tasks, std::size_t threads, const Task& task) {
    start_workers(threads);
    Job job{task};
    Range own;
    std::array<Seat*, kMaxThreads> storage;
    std::span<Seat*> team(storage.data(), 0);
    hire(team, threads);
    split(tasks, own, team);
    for (std::size_t i = 0; i < team.size(); ++i) team[i]->invite({nullptr, &job, &team[i]->range, i + 1});
    job.work(own, 0, [&] {
      // A job that began short of workers takes on those that others have let go since.
      std::size_t i = team.size();
      if (i + 1 < threads) hire(team, threads);
      for (; i < team.size(); ++i) team[i]->invite({nullptr, &job, &own, i + 1});
    });
    for (Seat* seat : team) {
      if (!seat->withdraw()) wait_while(seat->state, Seat::State::Working);
    }
    // Only now, since a worker reads the ranges of all the others.
    for (Seat* seat : team) seat->release();
    if (job.error) std::rethrow_exception(job.error);
  }

  /// Returns the worker, or 0 if none is idle.
  std::size_t send(Errand& errand, std::size_t threads) {
    const std::size_t started = start_workers(threads);
    for (std::size_t i = 1; i < started; ++i) {
      if (!seats_[i].take()) continue;
      errands_.fetch_add(1, std::memory_order_relaxed);
      seats_[i].invite({.errand = &errand});
      return i;
    }
    return 0;
  }

  bool withdraw(std::size_t worker) { return seats_[worker].withdraw(); }

  void end_errand(std::size_t worker) {
    errands_.fetch_sub(1, std::memory_order_relaxed);
    seats_[worker].release();
  }

 private:
  /// Lengthens the team with idle workers, until it and the caller are `threads` or their share of the pool.
  void hire(std::span<Seat*>& team, std::size_t threads) {
    const std::size_t started = started_;
    if (const std::size_t errands = errands_.load(std::memory_order_relaxed); errands > 0)
      threads = std::min(threads, (started + errands) / (errands + 1));
    for (std::size_t i = 1; i < started && team.size() + 1 < threads; ++i) {
      if (!seats_[i].take()) continue;
      team = {team.data(), team.size() + 1};
      team.back() = &seats_[i];
    }
  }

  static void split(std::int64_t tasks, Range& own, std::span<Seat* const> team) {
    const std::int64_t count = std::ssize(team) + 1;
    for (std::int64_t i = 0; i < count; ++i) {
      Range& range = i == 0 ? own : team[i - 1]->range;
      range.next.store(tasks * i / count, std::memory_order_relaxed);
      range.end = tasks * (i + 1) / count;
      range.neighbor = i + 1 < count ? &team[i]->range : &own;
    }
  }

  /// Returns how many threads there are, counting one for the caller.
  std::size_t start_workers(std::size_t threads) {
    if (const std::size_t started = started_; started >= threads) return started;
    const std::lock_guard lock(starting_);
    // Workers inherit a full mask, so that the program's signals go to the program's threads.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      for (; started_ < threads; ++started_) std::thread(&Seat::serve, &seats_[started_]).detach();
    } catch (const std::exception&) {
      // The system has no more threads to give. The job gives the same result with those that exist.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return started_;
  }

  /// The first stands for the caller, and is never taken.
  std::array<Seat, kMaxThreads> seats_;
  std::atomic<std::size_t> started_{1};
  std::atomic<std::size_t> errands_{0};
  std::mutex starting_;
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
    return pool().run(tasks, threads, task);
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

bool Errand::send(std::size_t threads) {
  worker_ = pool().send(*this, std::min(threads, kMaxThreads));
  return worker_ != 0;
}

bool Errand::withdraw() const {
  if (!pool().withdraw(worker_)) return false;
  finish();
  return true;
}

void Errand::finish() const { pool().end_errand(worker_); }

void await_change(const std::atomic<std::uint32_t>& signal, std::uint32_t seen) { wait_while(signal, seen); }

}  // namespace ferrule::detail
