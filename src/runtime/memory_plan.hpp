#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ferrule::detail {

/// Memory that is written in step `first` and read up to step `last`.
struct Lifetime {
  std::size_t first;
  std::size_t last;
  std::size_t size;
};

struct MemoryPlan {
  /// For each lifetime, a multiple of `kAlignment`.
  std::vector<std::size_t> offsets;
  std::size_t size = 0;
};

/// Lays the lifetimes out in one arena, so that two that share a step share no byte. It takes O(n log n).
MemoryPlan plan_memory(std::span<const Lifetime> lifetimes);

/// Plans each group above those before it, so that no two groups share a byte. Each size is where its group
/// ends.
std::vector<MemoryPlan> plan_side_by_side(std::span<const std::vector<Lifetime>> groups);

}  // namespace ferrule::detail
