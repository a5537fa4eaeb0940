#include "progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace ferrule::cli {

Progress::Progress(std::string activity) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::thread(&Progress::show, this, std::move(activity));
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  thread_.join();
}

// The cursor stays at the start of the line, so that a warning takes the line's place.
void Progress::show(const std::string& activity) {
  constexpr std::chrono::milliseconds kInterval{500};
  std::unique_lock lock(mutex_);
  int ticks = 0;
  while (!ended_.wait_for(lock, kInterval, [this] { return has_ended_; }))
    std::fputs(fmt::format("{}... {:.1f} s\r", activity, ++ticks * 0.5).c_str(), stderr);
  if (ticks > 0) std::fputs("\x1b[K", stderr);
}

}  // namespace ferrule::cli
