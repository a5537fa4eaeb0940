#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/function_ref.hpp"
#include "ferrule/report.hpp"

namespace ferrule::detail {

/// Collects the steps of runs on any thread, and writes them as a Chrome trace.
class Profiler {
 public:
  using Hardware = std::map<std::string, std::string>;

  /// It records only if there is a prefix, whose folder must exist.
  explicit Profiler(std::optional<std::string> prefix);

  bool is_recording() const { return recording_.load(std::memory_order_relaxed); }
  void record(const StepEvent& event);

  /// Stops recording and writes a new file. If that fails, the events are kept for another try.
  /// `steps` is asked once no more events come in.
  std::filesystem::path finish(FunctionRef<std::vector<StepInfo>()> steps, const Hardware& hardware);

 private:
  struct Entry {
    StepEvent event;
    std::size_t thread;
  };

  std::string trace(std::span<const StepInfo> steps, const Hardware& hardware) const;

  const std::optional<std::string> prefix_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> recording_;
  // `leaf_mutex(this)` guards these while it records.
  std::vector<Entry> entries_;
  std::size_t dropped_ = 0;
  /// The trace has a track for each caller, and for each other thread of its runs.
  std::map<std::pair<std::thread::id, std::size_t>, std::size_t> threads_;
};

}  // namespace ferrule::detail
