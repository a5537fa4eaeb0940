// What all streams of the make-believe GPU share: its memory, and the tests' switches and counters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "base/function_ref.hpp"
#include "ferrule/error.hpp"

namespace ferrule::detail::cuda {

class Machine {
 public:
  /// Never destroyed, since sessions may outlive statics.
  static Machine& get();

  /// Memory that starts as NaN, and that the host faults on. It ends close to a page that never opens.
  void* allocate(std::size_t size);
  void release(void* memory);
  void* allocate_pinned(std::size_t size);
  void release_pinned(void* memory);

  bool is_device(const void* address, std::size_t size = 0) const;
  bool is_pinned(const void* address) const;
  /// Opens the device's memory while `work` runs.
  void execute(FunctionRef<void()> work);

  /// Counts an event, and fails if a test asked for that.
  void happen(const std::string& event, ErrorCode code = ErrorCode::ProviderFailure);
  void fail_at(const std::string& event, std::int64_t occurrence);
  std::map<std::string, std::int64_t> counts;

  /// Held in every call through the seam.
  std::recursive_mutex mutex;
  std::set<std::thread::id> capturing_threads;

 private:
  struct Block {
    std::byte* pages;
    std::size_t mapped;
    std::size_t size;
  };

  void protect(int access) const;

  std::map<const std::byte*, Block> blocks_;
  std::map<const std::byte*, std::size_t> pinned_;
  /// The count at which an event fails.
  std::map<std::string, std::int64_t> failures_;
};

}  // namespace ferrule::detail::cuda
