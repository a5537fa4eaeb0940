#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace ferrule::cli {

/// While it lives, a line on standard error says what is being done and for how long: only if that is a
/// terminal, and only once the work has taken half a second. The line is erased at the end.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

 private:
  void show(const std::string& activity);

  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::thread thread_;
};

/// Calls `work` with its progress shown.
template <typename Work>
auto showing(std::string activity, const Work& work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace ferrule::cli
