#include "ops/tree_ensemble.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/float16.hpp"
#include "ops/attribute_lists.hpp"
#include "ops/ml.hpp"

namespace ferrule::detail::ml {
namespace {

using IntList = std::span<const std::int64_t>;

// Kernels hold features and targets in 32 bits.
constexpr std::int64_t kMaxColumns = std::numeric_limits<std::int32_t>::max();

std::size_t in_range(std::string_view name, std::int64_t value, std::int64_t bound) {
  if (value < 0 || value >= bound)
    fail(ErrorCode::InvalidModel, "'{}' holds {}, which is not from 0 to {}", name, value, bound - 1);
  return static_cast<std::size_t>(value);
}

IntList ints(const Attributes& attributes, std::string_view name, std::size_t length) {
  const IntList list = listed<std::int64_t>(attributes, name);
  require_length(name, list.size(), length);
  return list;
}

/// The list or tensor called `name`, or its twin for doubles.
std::vector<double> reals(const Attributes& attributes, const std::string& name) {
  const Tensor list = optional_list_among(attributes, {name, name + "_as_tensor"});
  const auto widen = [](auto values) { return std::vector<double>(values.begin(), values.end()); };
  if (list.element_count() == 0) return {};
  if (list.dtype() == DataType::Float32) return widen(list.values<float>());
  if (list.dtype() == DataType::Float64) return widen(list.values<double>());
  if (list.dtype() != DataType::Float16)
    fail(ErrorCode::InvalidModel, "'{}' cannot be {}", name, list.dtype());
  std::vector<double> values;
  for (const Float16 value : std::span(reinterpret_cast<const Float16*>(list.bytes()), list.byte_size() / 2))
    values.push_back(value.to_float());
  return values;
}

std::vector<double> reals(const Attributes& attributes, const std::string& name, std::size_t length) {
  std::vector<double> values = reals(attributes, name);
  require_length(name, values.size(), length);
  return values;
}

ScoreParams tree_scores(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.op_type == "TreeEnsembleClassifier") return class_scores(attributes);
  const bool is_numbered = node.op_type == "TreeEnsemble";
  ScoreParams scores;
  scores.transform =
      is_numbered
          ? static_cast<PostTransform>(in_range("post_transform", attributes.get_int("post_transform", 0), 5))
          : post_transform(attributes);
  scores.columns = attributes.get_int("n_targets", 1);
  if (!attributes.has("n_targets")) {
    for (const std::int64_t id :
         listed<std::int64_t>(attributes, is_numbered ? "leaf_targetids" : "target_ids"))
      scores.columns = std::max(scores.columns, std::min(id, kMaxColumns) + 1);
  }
  in_range("n_targets", scores.columns, kMaxColumns);
  return scores;
}

/// What all versions list for each node.
class NodeLists {
 public:
  NodeLists(const Attributes& attributes, const std::string& splits, std::size_t count)
      : if_true(ints(attributes, "nodes_truenodeids", count)),
        if_false(ints(attributes, "nodes_falsenodeids", count)),
        features_(ints(attributes, "nodes_featureids", count)),
        missing_(listed<std::int64_t>(attributes, "nodes_missing_value_tracks_true")),
        splits_(reals(attributes, splits, count)) {
    if (!missing_.empty()) require_length("nodes_missing_value_tracks_true", missing_.size(), count);
  }

  Forest::Branch branch(std::size_t node, std::size_t mode) const {
    in_range("nodes_featureids", features_[node], kMaxColumns);
    return {static_cast<BranchMode>(mode), !missing_.empty() && missing_[node] != 0, features_[node],
            splits_[node]};
  }

  IntList if_true;
  IntList if_false;

 private:
  IntList features_;
  IntList missing_;
  std::vector<double> splits_;
};

void read_sets(const Attributes& attributes, Forest& forest) {
  const std::vector<double> members = reals(attributes, "membership_values");
  auto next = members.begin();
  for (Forest::Branch& branch : forest.branches) {
    if (branch.mode != BranchMode::Member) continue;
    if (next == members.end()) fail(ErrorCode::InvalidModel, "'membership_values' has too few sets");
    const auto end = std::find_if(next, members.end(), [](double value) { return std::isnan(value); });
    branch.set = forest.sets.size();
    forest.sets.emplace_back(next, end);
    next = end == members.end() ? end : end + 1;
  }
  if (next != members.end()) fail(ErrorCode::InvalidModel, "'membership_values' has too many sets");
}

/// TreeEnsemble lists branches and leaves apart, and refers to them by position.
void read_positional_trees(const Attributes& attributes, Forest& forest) {
  const auto& targets = attributes.required<Ints>("leaf_targetids");
  const std::vector<double> weights = reals(attributes, "leaf_weights", targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    in_range("leaf_targetids", targets[i], forest.scores.columns);
    forest.votes.push_back({targets[i], weights[i]});
    forest.leaves.push_back({i, i + 1});
  }

  const auto& mode_tensor = attributes.required<Tensor>("nodes_modes");
  if (mode_tensor.dtype() != DataType::UInt8) fail(ErrorCode::InvalidModel, "'nodes_modes' must be uint8");
  const auto modes = mode_tensor.values<std::uint8_t>();
  const NodeLists nodes(attributes, "nodes_splits", modes.size());
  const IntList true_leaves = ints(attributes, "nodes_trueleafs", modes.size());
  const IntList false_leaves = ints(attributes, "nodes_falseleafs", modes.size());
  const auto child = [&](std::string_view name, std::int64_t index, bool is_leaf) {
    return Forest::Child{in_range(name, index, is_leaf ? std::ssize(targets) : std::ssize(modes)), is_leaf};
  };
  for (std::size_t i = 0; i < modes.size(); ++i) {
    Forest::Branch& branch =
        forest.branches.emplace_back(nodes.branch(i, in_range("nodes_modes", modes[i], 7)));
    branch.if_true = child("nodes_truenodeids", nodes.if_true[i], true_leaves[i] != 0);
    branch.if_false = child("nodes_falsenodeids", nodes.if_false[i], false_leaves[i] != 0);
  }
  for (const std::int64_t root : attributes.required<Ints>("tree_roots"))
    forest.roots.push_back(child("tree_roots", root, false));
  read_sets(attributes, forest);
  forest.aggregate =
      static_cast<Aggregate>(in_range("aggregate_function", attributes.get_int("aggregate_function", 1), 4));
}

/// The nodes of the older operators, which are known by the ids of their tree and of themselves.
class NodeDirectory {
 public:
  struct Entry {
    std::int64_t tree = 0;
    std::int64_t id = 0;
    Forest::Child child{};
    bool has_parent = false;
  };

  explicit NodeDirectory(std::vector<Entry> entries) : entries_(std::move(entries)) {
    if (!std::ranges::is_sorted(entries_, {}, key)) std::ranges::sort(entries_, {}, key);
    const auto twice = std::ranges::adjacent_find(entries_, {}, key);
    if (twice != entries_.end())
      fail(ErrorCode::InvalidModel, "tree {} has node {} twice", twice->tree, twice->id);
  }

  Entry& find(std::int64_t tree, std::int64_t id) {
    const auto entry = std::ranges::lower_bound(entries_, std::pair(tree, id), {}, key);
    if (entry == entries_.end() || key(*entry) != std::pair(tree, id))
      fail(ErrorCode::InvalidModel, "tree {} has no node {}", tree, id);
    return *entry;
  }

  Forest::Child adopt(std::int64_t tree, std::int64_t id) {
    Entry& entry = find(tree, id);
    entry.has_parent = true;
    return entry.child;
  }

  /// Of each tree, the lowest id that has no parent. Pruning can leave others.
  std::vector<Forest::Child> roots() const {
    std::vector<Forest::Child> found;
    std::optional<std::int64_t> tree;
    for (const Entry& entry : entries_) {
      if (!entry.has_parent && std::exchange(tree, entry.tree) != entry.tree) found.push_back(entry.child);
    }
    return found;
  }

 private:
  static std::pair<std::int64_t, std::int64_t> key(const Entry& entry) { return {entry.tree, entry.id}; }

  std::vector<Entry> entries_;
};

NodeDirectory read_named_nodes(const Attributes& attributes, Forest& forest) {
  const auto modes = listed<std::string>(attributes, "nodes_modes");
  const IntList trees = ints(attributes, "nodes_treeids", modes.size());
  const IntList ids = ints(attributes, "nodes_nodeids", modes.size());
  const NodeLists nodes(attributes, "nodes_values", modes.size());
  std::vector<NodeDirectory::Entry> entries;
  for (std::size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] == "LEAF") {
      entries.push_back({trees[i], ids[i], {forest.leaves.size(), true}});
      forest.leaves.emplace_back();
      continue;
    }
    entries.push_back({trees[i], ids[i], {forest.branches.size(), false}});
    const std::size_t mode =
        position_of_choice("nodes_modes", modes[i],
                           {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
    forest.branches.push_back(nodes.branch(i, mode));
  }
  NodeDirectory directory(std::move(entries));
  auto branch = forest.branches.begin();
  for (std::size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    branch->if_true = directory.adopt(trees[i], nodes.if_true[i]);
    branch->if_false = directory.adopt(trees[i], nodes.if_false[i]);
    ++branch;
  }
  forest.roots = directory.roots();
  return directory;
}

void read_named_votes(const Attributes& attributes, NodeDirectory& directory, Forest& forest) {
  const std::string prefix = forest.scores.is_classifier() ? "class_" : "target_";
  const std::string targets_name = prefix + "ids";
  const IntList targets = listed<std::int64_t>(attributes, targets_name);
  const IntList trees = ints(attributes, prefix + "treeids", targets.size());
  const IntList ids = ints(attributes, prefix + "nodeids", targets.size());
  const std::vector<double> weights = reals(attributes, prefix + "weights", targets.size());
  std::vector<std::pair<std::size_t, std::size_t>> by_leaf;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    in_range(targets_name, targets[i], forest.scores.columns);
    // Some exporters give branches votes too, which no row ever reaches.
    const Forest::Child voter = directory.find(trees[i], ids[i]).child;
    if (voter.is_leaf) by_leaf.emplace_back(voter.index, i);
  }
  if (!std::ranges::is_sorted(by_leaf)) std::ranges::sort(by_leaf);
  for (const auto& [index, vote] : by_leaf) {
    Forest::Leaf& leaf = forest.leaves[index];
    if (leaf.end == 0) leaf.begin = forest.votes.size();
    forest.votes.push_back({targets[vote], weights[vote]});
    leaf.end = forest.votes.size();
  }
}

/// Exporters give a classifier of two classes one score. It is the second class's, though they call it the
/// first's. Weights that are never negative are shares of a probability, unless the transform needs a margin.
void recognize_single_score(Forest& forest) {
  ScoreParams& scores = forest.scores;
  if (!scores.is_classifier() || scores.columns != 2 || forest.votes.empty()) return;
  const std::int64_t target = forest.votes.front().target;
  if (std::ranges::any_of(forest.votes, [&](const auto& vote) { return vote.target != target; })) return;
  if (target == 0 && forest.base_values.size() == 2) return;
  const bool is_probability =
      scores.transform == PostTransform::Probit ||
      (scores.transform == PostTransform::None &&
       std::ranges::none_of(forest.votes, [](const auto& vote) { return vote.weight < 0; }));
  scores.threshold = is_probability ? 0.5F : 0.0F;
  if (target == 1) return;
  scores.first = is_probability ? FirstScore::Complement : FirstScore::Negated;
  for (Forest::Vote& vote : forest.votes) vote.target = 1;
}

void read_named_trees(const Attributes& attributes, Forest& forest) {
  NodeDirectory directory = read_named_nodes(attributes, forest);
  read_named_votes(attributes, directory, forest);
  forest.aggregate = static_cast<Aggregate>(
      position_of_choice("aggregate_function", attributes.get_string("aggregate_function", "SUM"),
                         {"AVERAGE", "SUM", "MIN", "MAX"}));
  forest.base_values = reals(attributes, "base_values");
  if (forest.base_values.size() > 1)
    require_length("base_values", forest.base_values.size(), static_cast<std::size_t>(forest.scores.columns));
  recognize_single_score(forest);
}

/// It keeps a stack of its own, since a tree can be as deep as it is large.
std::vector<std::size_t> order_bottom_up(const std::vector<Forest::Branch>& branches) {
  enum class State : std::uint8_t { Unseen, OnPath, Done };
  std::vector<State> states(branches.size(), State::Unseen);
  const auto is_pending = [&](Forest::Child child) {
    return !child.is_leaf && states[child.index] != State::Done;
  };
  std::vector<std::size_t> order;
  std::vector<std::size_t> path;
  for (std::size_t start = 0; start < branches.size(); ++start) {
    if (states[start] == State::Unseen) path.push_back(start);
    while (!path.empty()) {
      const Forest::Branch& branch = branches[path.back()];
      const Forest::Child next = is_pending(branch.if_true) ? branch.if_true : branch.if_false;
      states[path.back()] = State::OnPath;
      if (is_pending(next)) {
        if (states[next.index] == State::OnPath) fail(ErrorCode::InvalidModel, "a tree has a cycle");
        path.push_back(next.index);
      } else {
        states[path.back()] = State::Done;
        order.push_back(path.back());
        path.pop_back();
      }
    }
  }
  return order;
}

void named_trees_rule(ShapeContext& context) {
  set_score_outputs(context, tree_scores(context.node()));
  require_features(context);
}

void positional_trees_rule(ShapeContext& context) {
  const DataType type = context.dtype(0);
  set_score_outputs(context, tree_scores(context.node()), type);
  context.require(is_floating_point(type) || type == DataType::Undefined,
                  "features must be floating-point, not {}", type);
}

}  // namespace

Forest read_forest(const Node& node) {
  Forest forest;
  forest.scores = tree_scores(node);
  if (node.op_type == "TreeEnsemble") {
    read_positional_trees(node.attributes, forest);
  } else {
    read_named_trees(node.attributes, forest);
  }
  forest.bottom_up = order_bottom_up(forest.branches);
  return forest;
}

// Hit rates are hints about speed, and have no bearing on a result.
void add_tree_operators(OperatorTable& table) {
  table.add({.type = "TreeEnsemble",
             .since = 5,
             .rule = positional_trees_rule,
             .attributes = "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
                           "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
                           "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
                           "nodes_truenodeids post_transform tree_roots",
             .domain = kMlDomain});
  constexpr std::string_view kShared =
      "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates "
      "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
      "nodes_truenodeids nodes_values nodes_values_as_tensor post_transform";
  static const std::string classifier = fmt::format(
      "{} class_ids class_nodeids class_treeids class_weights class_weights_as_tensor classlabels_int64s "
      "classlabels_strings",
      kShared);
  static const std::string regressor = fmt::format(
      "{} aggregate_function n_targets target_ids target_nodeids target_treeids target_weights "
      "target_weights_as_tensor",
      kShared);
  table.add({.type = "TreeEnsembleClassifier",
             .rule = named_trees_rule,
             .outputs = {2},
             .attributes = classifier,
             .domain = kMlDomain});
  table.add({.type = "TreeEnsembleRegressor",
             .rule = named_trees_rule,
             .attributes = regressor,
             .domain = kMlDomain});
}

}  // namespace ferrule::detail::ml
