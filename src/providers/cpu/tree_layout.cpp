#include "providers/cpu/tree_layout.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ferrule::detail::cpu {
namespace {

using ml::BranchMode;
using ml::Forest;

template <typename T>
class ForestPacker {
 public:
  explicit ForestPacker(const Forest& forest) : forest_(forest), branches_(forest.branches.size()) {}

  PackedForest<T> pack() && {
    packed_.nodes.reserve(2 * forest_.branches.size() + forest_.roots.size());
    for (const Forest::Leaf& leaf : forest_.leaves) leaves_.push_back(pack_leaf(leaf));
    for (const std::size_t index : forest_.bottom_up) branches_[index] = pack_branch(forest_.branches[index]);
    for (const Forest::Child root : forest_.roots)
      packed_.trees.push_back({place(find(root)), find(root).depth});
    return std::move(packed_);
  }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

  /// A node whose children have their places. It gets one for each parent, which is how subtrees are shared.
  struct Subtree {
    typename PackedForest<T>::Node node;
    std::uint32_t depth = 0;
  };

  static std::uint32_t position(std::size_t index) {
    if (index >= std::numeric_limits<std::int32_t>::max())
      fail(ErrorCode::Unsupported, "the trees are too large");
    return static_cast<std::uint32_t>(index);
  }

  /// The lowest `T` that is not below `bound`.
  static T at_least(double bound) {
    if (bound > std::numeric_limits<T>::max()) return kInfinity;
    if (bound < std::numeric_limits<T>::lowest() && std::isfinite(bound))
      return std::numeric_limits<T>::lowest();
    const auto nearest = static_cast<T>(bound);
    return nearest < bound ? std::nextafter(nearest, kInfinity) : nearest;
  }

  /// The lowest `T` that is above `bound`; NaN, which no feature reaches, if there is none.
  static T above(double bound) {
    const T least = at_least(bound);
    return least > bound ? least : least == kInfinity ? kNan : std::nextafter(least, kInfinity);
  }

  const Subtree& find(Forest::Child child) const {
    return (child.is_leaf ? leaves_ : branches_)[child.index];
  }

  std::uint32_t place(const Subtree& subtree) {
    const std::uint32_t index = position(packed_.nodes.size());
    packed_.nodes.push_back(subtree.node);
    if (subtree.depth == 0) packed_.nodes.back().next = index;
    return index;
  }

  Subtree pack_leaf(const Forest::Leaf& leaf) {
    const bool is_sum =
        forest_.aggregate == ml::Aggregate::Sum || forest_.aggregate == ml::Aggregate::Average;
    const typename PackedForest<T>::VoteIndex first = position(packed_.votes.size());
    for (std::size_t i = leaf.begin; i < leaf.end; ++i) {
      // Most leaves of a random forest give all classes but one a vote of zero.
      const Forest::Vote& vote = forest_.votes[i];
      if (!is_sum || vote.weight != 0)
        packed_.votes.push_back({vote.weight, static_cast<std::uint32_t>(vote.target)});
    }
    if (packed_.votes.size() == first) packed_.votes.push_back({is_sum ? 0 : kNan});
    packed_.votes.back().is_last = true;
    return {{.threshold = std::bit_cast<T>(first), .sign = kNan}};
  }

  Subtree test(std::uint32_t feature, T sign, T threshold, const Subtree& passed, const Subtree& failed) {
    const std::uint32_t next = place(failed);
    place(passed);
    return {{threshold, sign, feature, next}, std::max(passed.depth, failed.depth) + 1};
  }

  /// A binary search among one or more sorted members. A NaN is outside.
  Subtree search(std::uint32_t feature, std::span<const double> members, const Subtree& inside,
                 const Subtree& outside) {
    const std::size_t middle = members.size() / 2;
    const T threshold = at_least(members[middle]);
    if (middle == 0)
      return test(feature, 1, threshold, test(feature, 1, above(members[0]), outside, inside), outside);
    const Subtree upper = search(feature, members.subspan(middle), inside, outside);
    return test(feature, 1, threshold, upper, search(feature, members.first(middle), inside, outside));
  }

  Subtree pack_set(std::uint32_t feature, std::vector<double> members, const Subtree& inside,
                   const Subtree& outside, bool missing_is_inside) {
    std::erase_if(members, [](double member) { return at_least(member) != member; });
    std::ranges::sort(members);
    const Subtree numbers = members.empty() ? outside : search(feature, members, inside, outside);
    return missing_is_inside ? test(feature, 1, -kInfinity, numbers, inside) : numbers;
  }

  Subtree pack_branch(const Forest::Branch& branch) {
    packed_.features = std::max(packed_.features, branch.feature + 1);
    const auto feature = static_cast<std::uint32_t>(branch.feature);
    const Subtree& yes = find(branch.if_true);
    const Subtree& no = find(branch.if_false);
    const BranchMode mode = branch.mode;
    if (mode == BranchMode::Member)
      return pack_set(feature, forest_.sets[branch.set], yes, no, branch.missing_is_true);
    if (mode == BranchMode::NotEqual)
      return pack_set(feature, {branch.split}, no, yes, !branch.missing_is_true);
    if (mode == BranchMode::Equal || std::isnan(branch.split))
      return pack_set(feature, {branch.split}, yes, no, branch.missing_is_true);

    // Where a NaN counts as true, the opposite is tested: x > t for x <= t. Then x < t becomes -x > -t.
    const bool flips = branch.missing_is_true;
    const bool is_less = (mode == BranchMode::Less || mode == BranchMode::LessOrEqual) != flips;
    const bool is_strict = (mode == BranchMode::Less || mode == BranchMode::Greater) != flips;
    const double bound = is_less ? -branch.split : branch.split;
    return test(feature, is_less ? -1 : 1, is_strict ? above(bound) : at_least(bound), flips ? no : yes,
                flips ? yes : no);
  }

  const Forest& forest_;
  std::vector<Subtree> leaves_;
  std::vector<Subtree> branches_;
  PackedForest<T> packed_;
};

}  // namespace

template <typename T>
PackedForest<T> pack_forest(const Forest& forest) {
  return ForestPacker<T>(forest).pack();
}

template PackedForest<float> pack_forest(const Forest& forest);
template PackedForest<double> pack_forest(const Forest& forest);

}  // namespace ferrule::detail::cpu
