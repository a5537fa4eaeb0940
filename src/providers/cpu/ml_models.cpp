// Linear models and support vector machines. Float32 features are compared in float32, all others in float64.
#include "ops/ml_models.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "providers/cpu/gemm.hpp"
#include "providers/cpu/ml.hpp"
#include "providers/cpu/ml_scores.hpp"
#include "providers/cpu/working_copy.hpp"

namespace ferrule::detail::cpu {
namespace {

using ml::SvmKernel;
using ml::VectorModel;

// A task's kernel values should stay in the second-level cache.
constexpr int64_t kTaskValues = 32 * 1024;
// With fewer vectors, a packed panel would be nearly all padding.
constexpr int64_t kMinPackedVectors = 3;

/// The sum of `term(a[i], b[i])`, in partial sums that the compiler can keep in vectors.
template <typename Sum, typename T, typename Term>
Sum sum_terms(const T* a, const float* b, int64_t count, const Term& term) {
  constexpr int64_t kLanes = 8;
  std::array<Sum, kLanes> sums{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += term(Sum{a[i + lane]}, Sum{b[i + lane]});
  }
  Sum rest = 0;
  for (; i < count; ++i) rest += term(Sum{a[i]}, Sum{b[i]});
  return rest + (((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7])));
}

template <typename Sum, typename T>
Sum dot(const T* a, const float* b, int64_t count) {
  return sum_terms<Sum>(a, b, count, std::multiplies<>());
}

/// Finds the probabilities `p` that agree best with those of each pair, by the second method of Wu, Lin and
/// Weng (2004). `beats[i * n + j]` is that of i against j, and is 0 for i = j. It stops as early as LIBSVM
/// does, since a closer answer would differ from what the trained model predicts.
void couple_pairs(const double* beats, double* p, int64_t n) {
  const auto gradient = [&](int64_t i) {
    double sum = 0;
    for (int64_t j = 0; j < n; ++j)
      sum += beats[j * n + i] * (beats[j * n + i] * p[i] - beats[i * n + j] * p[j]);
    return sum;
  };
  const auto classes = static_cast<double>(n);
  std::fill_n(p, n, 1 / classes);
  for (int64_t sweep = 0; sweep < std::max<int64_t>(100, n); ++sweep) {
    double objective = 0;
    double lowest = HUGE_VAL;
    double highest = -HUGE_VAL;
    for (int64_t i = 0; i < n; ++i) {
      const double slope = gradient(i);
      objective += p[i] * slope;
      lowest = std::min(lowest, slope);
      highest = std::max(highest, slope);
    }
    if (std::max(highest - objective, objective - lowest) < 0.005 / classes) return;
    for (int64_t i = 0; i < n; ++i) {
      double curvature = 0;
      for (int64_t j = 0; j < n; ++j) curvature += beats[j * n + i] * beats[j * n + i];
      const double slope = gradient(i);
      const double step = (objective - slope) / curvature;
      const double shrink = 1 / (1 + step);
      p[i] += step;
      for (int64_t j = 0; j < n; ++j) p[j] *= shrink;
      objective = (objective + step * (step * curvature + 2 * slope)) * shrink * shrink;
    }
  }
}

template <typename T>
class VectorModelKernel final : public Kernel {
 public:
  VectorModelKernel(KernelSetup& setup, const Microkernels& simd)
      : model_(ml::vector_model(setup.node())), simd_(simd), writer_(model_.scores, simd) {
    for (const int64_t size : model_.class_sizes) class_starts_.push_back(class_starts_.back() + size);
    // Distances are not derived from products, which would cancel for features far from zero.
    if (!std::is_same_v<T, float> || model_.kernel == SvmKernel::Rbf || model_.count < kMinPackedVectors)
      return;
    storage_ = setup.allocate_weights<float>(packed_size(simd, model_.features, model_.count));
    packed_ = pack(simd, {model_.vectors.data(), model_.features, model_.count, 1, model_.features},
                   storage_.get());
  }

  void prepare(KernelContext& context) const override {
    const auto threads = static_cast<int64_t>(context.threads().count());
    const int64_t task_rows =
        scored_rows_per_task(context.output().shape()[0], std::ssize(model_.vectors),
                             std::max(kTaskValues / model_.count, kTileRows), context.threads());
    context.set_plan(Plan{WorkingCopy(context, context.input(0), kDataType<T>), task_rows,
                          context.reserve_scratch<T>(checked_mul(threads * task_rows, model_.count)),
                          context.reserve_scratch<double>(checked_mul(threads, contest_size()))});
  }

  void run(const KernelContext& context) const override {
    const auto& plan = context.plan<Plan>();
    const auto* x = reinterpret_cast<const T*>(plan.x.read(context, context.input(0)));
    const int64_t rows = context.output().shape()[0];
    context.threads().for_each(ceil_div(rows, plan.task_rows), [&](int64_t task, std::size_t thread) {
      const int64_t begin = task * plan.task_rows;
      const int64_t end = std::min(begin + plan.task_rows, rows);
      const auto own = static_cast<int64_t>(thread);
      T* values = context.scratch<T>(plan.values) + own * plan.task_rows * model_.count;
      compare(x + begin * model_.features, end - begin, values);
      apply_kernel(values, (end - begin) * model_.count);
      float* scores = writer_.scores(context).template data<float>() + begin * writer_.columns();
      if (model_.combination == VectorModel::Combination::Pairs) {
        double* contest = context.scratch<double>(plan.contest) + own * contest_size();
        for (int64_t row = begin; row < end; ++row, values += model_.count, scores += writer_.columns())
          writer_.set_label(context, row, score_pairs(values, contest, scores));
      } else {
        score_directly(values, end - begin, scores);
        writer_.choose_labels(context, begin, end);
      }
      writer_.transform(context, begin, end);
    });
  }

 private:
  struct Plan {
    WorkingCopy x;
    int64_t task_rows;
    std::size_t values;
    std::size_t contest;
  };

  int64_t classes() const { return std::ssize(model_.class_sizes); }
  /// A number for each class, and one for each ordered pair.
  int64_t contest_size() const { return classes() * (classes() + 1); }

  /// Each row's products with the vectors, or its squared distances from them.
  void compare(const T* x, int64_t rows, T* values) const {
    const int64_t features = model_.features;
    if constexpr (std::is_same_v<T, float>) {
      if (storage_)
        return multiply(simd_, {{.data = x, .stride = features}, rows, packed_, values, model_.count});
    }
    const auto squared_difference = [](T a, T b) { return (a - b) * (a - b); };
    for (const T* row = x; row != x + rows * features; row += features) {
      const float* vector = model_.vectors.data();
      for (int64_t i = 0; i < model_.count; ++i, vector += features) {
        *values++ = model_.kernel == SvmKernel::Rbf ? sum_terms<T>(row, vector, features, squared_difference)
                                                    : dot<T>(row, vector, features);
      }
    }
  }

  void apply_kernel(T* values, int64_t count) const {
    if (model_.kernel == SvmKernel::Linear) return;
    const bool is_rbf = model_.kernel == SvmKernel::Rbf;
    const T scale = is_rbf ? -model_.gamma : model_.gamma;
    const T shift = is_rbf ? 0 : model_.coef0;
    const auto map = [&](const auto& function) { std::transform(values, values + count, values, function); };
    map([=](T value) { return value * scale + shift; });
    if (model_.kernel == SvmKernel::Polynomial) {
      if (model_.degree == 2) return map([](T value) { return value * value; });
      if (model_.degree == 3) return map([](T value) { return value * value * value; });
      map([&](T value) { return std::pow(value, T{model_.degree}); });
    } else if constexpr (std::is_same_v<T, float>) {
      simd_.unary({is_rbf ? UnaryOp::Exp : UnaryOp::Tanh}, values, values, count);
    } else {
      map([=](T value) { return is_rbf ? std::exp(value) : std::tanh(value); });
    }
  }

  void score_directly(const T* values, int64_t rows, float* scores) const {
    const bool is_sum = model_.combination == VectorModel::Combination::Sum;
    const int64_t computed = is_sum ? 1 : model_.count;
    const auto intercepts = model_.intercepts;
    for (int64_t row = 0; row < rows; ++row, values += model_.count) {
      // A single score for two classes is the second's.
      scores += writer_.columns() - computed;
      for (int64_t i = 0; i < computed; ++i) {
        double score = is_sum ? dot<double>(values, model_.coefficients.data(), model_.count) : values[i];
        if (!intercepts.empty()) score += intercepts.data()[intercepts.size() == 1 ? 0 : i];
        *scores++ = static_cast<float>(model_.one_class ? (score > 0 ? 1 : -1) : score);
      }
    }
  }

  /// Gives the class that wins against the most others, even where probabilities favour another.
  int64_t score_pairs(const T* values, double* contest, float* scores) const {
    constexpr double kLeastProbability = 1e-7;
    const int64_t n = classes();
    const int64_t* starts = class_starts_.data();
    const auto support = [&](int64_t own, int64_t coefficient_row) {
      return dot<double>(values + starts[own],
                         model_.coefficients.data() + coefficient_row * model_.count + starts[own],
                         starts[own + 1] - starts[own]);
    };
    double* tally = contest;
    double* beats = contest + n;
    std::fill_n(contest, contest_size(), 0);
    std::size_t pair = 0;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j, ++pair) {
        const double score = support(i, j - 1) + support(j, i) + model_.intercepts[pair];
        ++tally[score > 0 ? i : j];
        if (model_.prob_a.empty()) {
          scores[n == 2 ? 1 : pair] = static_cast<float>(score);
          continue;
        }
        const double probability = 1 / (1 + std::exp(score * model_.prob_a[pair] + model_.prob_b[pair]));
        beats[i * n + j] = std::clamp(probability, kLeastProbability, 1 - kLeastProbability);
        beats[j * n + i] = 1 - beats[i * n + j];
      }
    }
    const int64_t winner = std::max_element(tally, tally + n) - tally;
    if (model_.prob_a.empty()) return winner;
    couple_pairs(beats, tally, n);
    std::transform(tally, tally + n, scores, [](double p) { return static_cast<float>(p); });
    return winner;
  }

  VectorModel model_;
  const Microkernels& simd_;
  ScoreWriter writer_;
  Ints class_starts_{0};
  std::shared_ptr<float> storage_;
  PackedMatrix packed_;
};

}  // namespace

void add_vector_model_kernels(KernelRegistry& registry, const Microkernels& simd) {
  for (const std::string_view type :
       {"LinearClassifier", "LinearRegressor", "SVMClassifier", "SVMRegressor"}) {
    add_ml_kernel(registry, type, [&simd](KernelSetup& setup) -> std::unique_ptr<Kernel> {
      if (setup.dtype(0) == DataType::Float32) return std::make_unique<VectorModelKernel<float>>(setup, simd);
      return std::make_unique<VectorModelKernel<double>>(setup, simd);
    });
  }
}

}  // namespace ferrule::detail::cpu
