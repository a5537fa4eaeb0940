// TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor, read into one form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/ml_models.hpp"

namespace ferrule::detail::ml {

// These two are in the order of TreeEnsemble's numbers.
enum class BranchMode : std::uint8_t { LessOrEqual, Less, GreaterOrEqual, Greater, Equal, NotEqual, Member };
enum class Aggregate : std::uint8_t { Average, Sum, Min, Max };

/// Trees in which every position is in range and no path returns to a branch. They may share subtrees.
struct Forest {
  /// A position in `leaves` or in `branches`.
  struct Child {
    std::size_t index = 0;
    bool is_leaf = false;
  };
  struct Branch {
    BranchMode mode = BranchMode::LessOrEqual;
    /// The outcome for a NaN, whatever the mode.
    bool missing_is_true = false;
    std::int64_t feature = 0;
    double split = 0;
    /// For `Member`, a position in `sets`.
    std::size_t set = 0;
    Child if_true{};
    Child if_false{};
  };
  struct Vote {
    std::int64_t target = 0;
    double weight = 0;
  };
  /// A range of `votes`.
  struct Leaf {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  std::vector<Child> roots;
  std::vector<Branch> branches;
  /// The positions of all branches, depth first, each after those below it.
  std::vector<std::size_t> bottom_up;
  std::vector<Leaf> leaves;
  std::vector<Vote> votes;
  std::vector<std::vector<double>> sets;

  Aggregate aggregate = Aggregate::Sum;
  /// Added after aggregating: none, one for all targets, or one for each.
  std::vector<double> base_values;
  /// Its columns are the targets.
  ScoreParams scores;
};

/// Checks all of the node, which takes too long for a shape rule. Malformed trees are an `InvalidModel`
/// error.
Forest read_forest(const Node& node);

void add_tree_operators(OperatorTable& table);

}  // namespace ferrule::detail::ml
