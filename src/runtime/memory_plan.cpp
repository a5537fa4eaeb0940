#include "runtime/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <set>

#include "base/arithmetic.hpp"
#include "base/buffer.hpp"

namespace ferrule::detail {
namespace {

/// A best-fit allocator of offsets.
class Heap {
 public:
  std::size_t size() const { return size_; }

  std::size_t allocate(std::size_t size) {
    if (const auto fit = by_size_.lower_bound({size, 0}); fit != by_size_.end()) {
      const auto [gap_size, offset] = *fit;
      remove_gap(offset, gap_size);
      if (gap_size > size) add_gap(offset + size, gap_size - size);
      return offset;
    }
    // A gap at the top is extended, not left behind.
    std::size_t offset = size_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
      remove_gap(offset, size_ - offset);
    }
    size_ = static_cast<std::size_t>(
        checked_add(static_cast<std::int64_t>(offset), static_cast<std::int64_t>(size)));
    return offset;
  }

  void release(std::size_t offset, std::size_t size) {
    if (const auto above = by_offset_.find(offset + size); above != by_offset_.end()) {
      size += above->second;
      remove_gap(above->first, above->second);
    }
    if (auto below = by_offset_.lower_bound(offset); below != by_offset_.begin()) {
      const auto [gap_offset, gap_size] = *--below;
      if (gap_offset + gap_size == offset) {
        remove_gap(gap_offset, gap_size);
        offset = gap_offset;
        size += gap_size;
      }
    }
    add_gap(offset, size);
  }

 private:
  void add_gap(std::size_t offset, std::size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  void remove_gap(std::size_t offset, std::size_t size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }

  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t size_ = 0;
};

std::size_t padded(std::size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes) {
  std::vector<std::size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return lifetimes[index].first; });

  MemoryPlan plan{std::vector<std::size_t>(lifetimes.size())};
  Heap heap;
  using Ending = std::pair<std::size_t, std::size_t>;  // The last step, and the lifetime.
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  for (const std::size_t index : order) {
    const Lifetime& lifetime = lifetimes[index];
    if (lifetime.size == 0) continue;
    for (; !live.empty() && live.top().first < lifetime.first; live.pop()) {
      heap.release(plan.offsets[live.top().second], padded(lifetimes[live.top().second].size));
    }
    plan.offsets[index] = heap.allocate(padded(lifetime.size));
    live.emplace(lifetime.last, index);
  }
  plan.size = heap.size();
  return plan;
}

std::vector<MemoryPlan> plan_side_by_side(std::span<const std::vector<Lifetime>> groups) {
  std::vector<MemoryPlan> plans;
  plans.reserve(groups.size());
  for (std::size_t base = 0; const std::vector<Lifetime>& group : groups) {
    MemoryPlan& plan = plans.emplace_back(plan_memory(group));
    for (std::size_t& offset : plan.offsets) offset += base;
    base = plan.size = static_cast<std::size_t>(
        checked_add(static_cast<std::int64_t>(base), static_cast<std::int64_t>(plan.size)));
  }
  return plans;
}

}  // namespace ferrule::detail
