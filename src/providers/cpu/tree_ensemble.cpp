// Tree ensembles. Each step down a tree waits for two loads, so several walks go side by side: rows through
// one tree, or one row through several trees. Either way, a row's votes are counted in float64 and in the
// order of the trees, so its scores do not depend on the threads or on the other rows.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "providers/cpu/ml.hpp"
#include "providers/cpu/ml_scores.hpp"
#include "providers/cpu/tree_layout.hpp"
#include "providers/cpu/working_copy.hpp"

namespace ferrule::detail::cpu {
namespace {

using ml::Aggregate;

// As many walks as fit in the general registers.
constexpr int64_t kLanes = 8;
// Enough rows to repay fetching a tree, and few enough for their features to stay in the cache.
constexpr int64_t kTaskRows = 128;
// What a typical tree costs a row, for `Threads::for_ranges`.
constexpr int64_t kTreeCost = 32;

using Positions = std::array<std::uint32_t, kLanes>;

/// Takes each lane from its node to a leaf. `row(lane)` gives its features.
template <typename Node, typename Row>
Positions descend(const Node* nodes, Positions at, std::uint32_t depth, const Row& row) {
  // Positions only fall, so if their sum stays, all lanes have arrived.
  std::uint64_t before = std::numeric_limits<std::uint64_t>::max();
  for (; depth > 0; --depth) {
    std::uint64_t sum = 0;
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const Node& node = nodes[at[lane]];
      at[lane] = node.next + (node.sign * row(lane)[node.feature] >= node.threshold ? 1 : 0);
      sum += at[lane];
    }
    if (std::exchange(before, sum) == sum) break;
  }
  return at;
}

template <typename T>
class TreeKernel final : public Kernel {
 public:
  TreeKernel(const ml::Forest& forest, const Microkernels& simd)
      : forest_(pack_forest<T>(forest)),
        aggregate_(forest.aggregate),
        base_values_(forest.base_values),
        writer_(forest.scores, simd) {}

  void prepare(KernelContext& context) const override {
    const int64_t features = context.input(0).shape().back();
    if (features < forest_.features)
      fail(ErrorCode::InvalidArgument, "the trees need {} features, but there are {}", forest_.features,
           features);
    const int64_t rows = context.output().shape()[0];
    Plan plan{WorkingCopy(context, context.input(0), kDataType<T>)};
    const auto threads = static_cast<int64_t>(context.threads().count());
    plan.by_rows = rows >= kLanes * threads;
    if (plan.by_rows) {
      plan.task_rows = round_up(
          scored_rows_per_task(rows, tree_count() * kTreeCost, kTaskRows, context.threads()), kLanes);
    } else {
      plan.leaves = context.reserve_scratch<Positions>(checked_mul(rows, group_count()));
    }
    plan.totals = context.reserve_scratch<double>(
        checked_mul(plan.by_rows ? threads * plan.task_rows : rows, writer_.columns()));
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const auto& plan = context.plan<Plan>();
    const Rows x{reinterpret_cast<const T*>(plan.x.read(context, context.input(0))),
                 context.output().shape()[0], context.input(0).shape().back()};
    if (plan.by_rows) {
      run_many_rows(context, plan, x);
    } else {
      run_few_rows(context, plan, x);
    }
  }

 private:
  using Forest = PackedForest<T>;

  struct Plan {
    WorkingCopy x;
    bool by_rows = false;
    int64_t task_rows = 0;
    std::size_t leaves = 0;
    std::size_t totals = 0;
  };
  struct Rows {
    const T* data;
    int64_t count;
    int64_t features;

    const T* operator[](int64_t row) const { return data + row * features; }
  };

  int64_t tree_count() const { return std::ssize(forest_.trees); }
  int64_t group_count() const { return ceil_div(tree_count(), kLanes); }
  bool is_sum() const { return aggregate_ == Aggregate::Sum || aggregate_ == Aggregate::Average; }

  void run_many_rows(const KernelContext& context, const Plan& plan, const Rows& x) const {
    const int64_t targets = writer_.columns();
    context.threads().for_each(ceil_div(x.count, plan.task_rows), [&](int64_t task, std::size_t thread) {
      const int64_t begin = task * plan.task_rows;
      const int64_t end = std::min(begin + plan.task_rows, x.count);
      double* totals =
          context.scratch<double>(plan.totals) + static_cast<int64_t>(thread) * plan.task_rows * targets;
      clear(totals, end - begin);
      // Lanes past the end repeat the last row, and are not counted.
      std::array<const T*, kTaskRows> rows;
      for (int64_t i = 0; i < plan.task_rows; ++i) rows[i] = x[std::min(begin + i, end - 1)];
      for (const auto& tree : forest_.trees) {
        Positions roots;
        roots.fill(tree.root);
        for (int64_t first = 0; first < end - begin; first += kLanes) {
          const Positions leaves = descend(forest_.nodes.data(), roots, tree.depth,
                                           [&](int64_t lane) { return rows[first + lane]; });
          count_votes(leaves, std::min(kLanes, end - begin - first), totals + first * targets, targets);
        }
      }
      finish(context, totals, begin, end);
    });
  }

  /// The threads share the trees, and only note the leaves that they reach.
  void run_few_rows(const KernelContext& context, const Plan& plan, const Rows& x) const {
    auto* leaves = context.scratch<Positions>(plan.leaves);
    const int64_t groups = group_count();
    context.threads().for_ranges(groups, x.count * kLanes * kTreeCost, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        Positions roots;
        std::uint32_t depth = 0;
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          const auto& tree = forest_.trees.begin()[std::min(group * kLanes + lane, tree_count() - 1)];
          roots[lane] = tree.root;
          depth = std::max(depth, tree.depth);
        }
        for (int64_t row = 0; row < x.count; ++row) {
          leaves[row * groups + group] =
              descend(forest_.nodes.data(), roots, depth, [features = x[row]](int64_t) { return features; });
        }
      }
    });
    context.threads().for_ranges(x.count, tree_count() + writer_.columns(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        double* totals = context.scratch<double>(plan.totals) + row * writer_.columns();
        clear(totals, 1);
        for (int64_t group = 0; group < groups; ++group)
          count_votes(leaves[row * groups + group], std::min(kLanes, tree_count() - group * kLanes), totals,
                      0);
        finish(context, totals, row, row + 1);
      }
    });
  }

  /// For the lowest or highest vote, NaN stands for none yet.
  void clear(double* totals, int64_t rows) const {
    std::fill_n(totals, rows * writer_.columns(), is_sum() ? 0 : std::numeric_limits<double>::quiet_NaN());
  }

  /// The totals of one lane lie `stride` after those of the one before.
  void count_votes(const Positions& leaves, int64_t lanes, double* totals, int64_t stride) const {
    const auto count = [&](const auto& combine) {
      for (int64_t lane = 0; lane < lanes; ++lane, totals += stride) {
        const T first = forest_.nodes[leaves[lane]].threshold;
        const auto* vote = &forest_.votes[std::bit_cast<typename Forest::VoteIndex>(first)];
        do {
          totals[vote->target] = combine(totals[vote->target], vote->weight);
        } while (!(vote++)->is_last);
      }
    };
    if (is_sum()) return count(std::plus<>());
    count(
        [&](double a, double b) { return aggregate_ == Aggregate::Min ? std::fmin(a, b) : std::fmax(a, b); });
  }

  /// Labels follow from the rounded scores. So five of ten votes of 0.1 are a tie, as they were in training.
  void finish(const KernelContext& context, const double* totals, int64_t begin, int64_t end) const {
    const int64_t targets = writer_.columns();
    const double trees =
        aggregate_ == Aggregate::Average ? std::max(1.0, static_cast<double>(tree_count())) : 1;
    Tensor& scores = writer_.scores(context);
    dispatch(kFloats, scores.dtype(), [&]<typename Score>(Score) {
      Score* score = scores.data<Score>() + begin * targets;
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t target = 0; target < targets; ++target, ++totals) {
          double total = !is_sum() && std::isnan(*totals) ? 0 : *totals / trees;
          if (!base_values_.empty()) total += base_values_.begin()[base_values_.size() == 1 ? 0 : target];
          *score++ = static_cast<Score>(total);
        }
      }
    });
    writer_.choose_labels(context, begin, end);
    writer_.transform(context, begin, end);
  }

  Forest forest_;
  Aggregate aggregate_;
  std::vector<double> base_values_;
  ScoreWriter writer_;
};

}  // namespace

void add_tree_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const KernelFactory create = [&simd](KernelSetup& setup) -> std::unique_ptr<Kernel> {
    const ml::Forest forest = ml::read_forest(setup.node());
    if (setup.dtype(0) == DataType::Float32) return std::make_unique<TreeKernel<float>>(forest, simd);
    return std::make_unique<TreeKernel<double>>(forest, simd);
  };
  registry.add("TreeEnsemble", kMlDomain, 5, {create, input_types(data_types(kFloats))});
  add_ml_kernel(registry, "TreeEnsembleClassifier", create);
  add_ml_kernel(registry, "TreeEnsembleRegressor", create);
}

}  // namespace ferrule::detail::cpu
