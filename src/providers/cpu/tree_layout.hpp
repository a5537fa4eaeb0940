// A forest with one kind of node, so that a step down a tree is the same few instructions and never a jump.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "ops/tree_ensemble.hpp"

namespace ferrule::detail::cpu {

/// For features of type `T`, float or double.
template <typename T>
struct PackedForest {
  /// As wide as a `T`, whose place it takes in a leaf.
  using VoteIndex = std::conditional_t<std::is_same_v<T, float>, std::uint32_t, std::uint64_t>;

  /// A row moves to `next`, or to the node after that if `sign * x[feature] >= threshold`. A NaN fails the
  /// test, and the sign decides which side that is. Children lie before their parents.
  ///
  /// A leaf's sign is NaN and its `next` is itself, so a row stays there. Its threshold holds the bits of the
  /// position of its first vote.
  struct Node {
    T threshold = 0;
    T sign = 0;
    std::uint32_t feature = 0;
    std::uint32_t next = 0;
  };
  /// Every leaf has a vote. One that would have none has a weight of 0 in a sum, and otherwise of NaN.
  struct Vote {
    double weight = 0;
    std::uint32_t target = 0;
    bool is_last = false;
  };
  struct Tree {
    std::uint32_t root = 0;
    /// The most steps to a leaf.
    std::uint32_t depth = 0;
  };

  std::vector<Node> nodes;
  std::vector<Vote> votes;
  std::vector<Tree> trees;
  /// The fewest features that a row may have.
  std::int64_t features = 0;
};

/// Every row reaches the leaf that it would with the splits at their full precision.
template <typename T>
PackedForest<T> pack_forest(const ml::Forest& forest);

}  // namespace ferrule::detail::cpu
