// Runs that the caller does not wait for.
#include <unistd.h>

#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/cores.hpp"
#include "base/fail.hpp"
#include "ferrule/session.hpp"

namespace ferrule {
namespace {

/// Threads start when there is work, up to one for each core, and end when there is none.
class Backlog {
 public:
  /// A forked child has none of its parent's threads, so it starts a backlog of its own. None is ever
  /// destroyed, since a thread may still be leaving it when the program ends.
  static Backlog& of_process() {
    static std::atomic<Backlog*> current = new Backlog;
    Backlog* backlog = current.load();
    if (backlog->process_ == getpid()) return *backlog;
    auto fresh = std::make_unique<Backlog>();
    return current.compare_exchange_strong(backlog, fresh.get()) ? *fresh.release() : *backlog;
  }

  void add(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    try {
      if (threads_ < max_threads_) {
        std::thread([this] { work(); }).detach();
        ++threads_;
      }
    } catch (const std::system_error& error) {
      if (threads_ == 0)
        detail::fail(ErrorCode::OutOfMemory, "cannot start a thread for the run: {}", error.what());
    }
    tasks_.push_back(std::move(task));
  }

 private:
  void work() {
    while (const std::function<void()> task = take()) task();
  }

  /// Empty if the calling thread is to end.
  std::function<void()> take() {
    const std::lock_guard lock(mutex_);
    if (tasks_.empty()) {
      --threads_;
      return {};
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  const pid_t process_ = getpid();
  const std::size_t max_threads_ = detail::available_cores();
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  std::size_t threads_ = 0;
};

struct Request {
  Session session;
  NamedValues inputs;
  RunOptions options;
};

}  // namespace

void Session::run_async(NamedValues inputs, RunOptions options,
                        std::function<void(std::future<NamedValues>)> on_done) const {
  if (!on_done)
    detail::fail(ErrorCode::InvalidArgument, "run_async needs a function to call when it is done");
  std::optional request = Request{*this, std::move(inputs), std::move(options)};
  Backlog::of_process().add([request = std::move(request), on_done = std::move(on_done)]() mutable {
    std::packaged_task<NamedValues()> task(
        [&] { return request->session.run(request->inputs, request->options); });
    task();
    // First, since the caller may end the program as soon as it has the result.
    request.reset();
    on_done(task.get_future());
  });
}

std::future<NamedValues> Session::run_async(NamedValues inputs, RunOptions options) const {
  const auto promise = std::make_shared<std::promise<NamedValues>>();
  std::future<NamedValues> future = promise->get_future();
  run_async(std::move(inputs), std::move(options), [promise](std::future<NamedValues> result) {
    try {
      promise->set_value(result.get());
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  });
  return future;
}

}  // namespace ferrule
