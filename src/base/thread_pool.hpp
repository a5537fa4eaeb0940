// The one thread pool of the process. Its workers start on demand, spin briefly after a job and then sleep.
// A forked child gets a new pool.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.hpp"

namespace ferrule::detail {

/// The most threads that one job uses.
inline constexpr std::size_t kMaxThreads = 256;

/// A caller's share of the pool. The calling thread takes part in every job, and does all of it when the
/// pool is busy with another's. The first exception of a job is thrown to the caller.
class Threads {
 public:
  explicit Threads(std::size_t count = 1) : count_(count) {}

  std::size_t count() const { return count_; }

  /// Calls `task(index, thread)` for every index below `tasks`. No two calls with the same `thread`, which
  /// is below `count()`, overlap. Each thread starts on a contiguous range and then helps the others.
  void for_each(std::int64_t tasks, FunctionRef<void(std::int64_t, std::size_t)> task) const;

  /// Calls `body(begin, end)` on ranges that cover `items`. `item_cost` is roughly the number of elements
  /// that one item reads or writes; work too small to be worth sharing runs as one range. Where ranges
  /// begin depends on the thread count, so an item's result must not depend on its range.
  void for_ranges(std::int64_t items, std::int64_t item_cost,
                  FunctionRef<void(std::int64_t, std::int64_t)> body) const;

 private:
  std::size_t count_;
};

}  // namespace ferrule::detail
