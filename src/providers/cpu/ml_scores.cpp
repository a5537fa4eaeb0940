#include "providers/cpu/ml_scores.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/arithmetic.hpp"

namespace ferrule::detail::cpu {
namespace {

using ml::PostTransform;

// What SOFTMAX_ZERO takes for zero, so that votes which cancel count as none.
constexpr double kZeroScore = 1e-7;
// Work below which a task is not worth handing to another thread.
constexpr int64_t kMinTaskCost = 16384;

/// The inverse of the normal distribution function. That function's logarithm is concave, so Newton's method
/// approaches the root from below and never overshoots.
double probit(double p) {
  constexpr int kSteps = 7;
  if (p > 0.5) return -probit(1 - p);
  if (p == 0.5) return 0;
  if (p == 0) return -std::numeric_limits<double>::infinity();
  const double wanted = std::log(p);
  double x = -std::sqrt(-2 * wanted);
  for (int step = 0; step < kSteps; ++step) {
    const double mass = std::erfc(-x / std::numbers::sqrt2) / 2;
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    x += (wanted - std::log(mass)) * mass / density;
  }
  return x;
}

template <typename T>
void softmax_row(std::span<T> row, bool skips_zeros) {
  const auto is_skipped = [&](T score) { return skips_zeros && std::fabs(score) <= kZeroScore; };
  T highest = -std::numeric_limits<T>::infinity();
  for (const T score : row) highest = is_skipped(score) ? highest : std::max(highest, score);
  double sum = 0;
  for (T& score : row) sum += score = is_skipped(score) ? 0 : std::exp(score - highest);
  if (sum == 0) return;
  for (T& score : row) score = static_cast<T>(score / sum);
}

/// A row is often shorter than a vector, so the exponentials of all rows are taken together.
void softmax_rows(const Microkernels& simd, float* begin, float* end, int64_t columns) {
  for (float* row = begin; row != end; row += columns) {
    float highest = row[0];
    for (int64_t i = 1; i < columns; ++i) highest = std::max(highest, row[i]);
    for (int64_t i = 0; i < columns; ++i) row[i] -= highest;
  }
  simd.unary({UnaryOp::Exp}, begin, begin, end - begin);
  for (float* row = begin; row != end; row += columns) {
    const auto scale = static_cast<float>(1 / std::accumulate(row, row + columns, 0.0));
    for (int64_t i = 0; i < columns; ++i) row[i] *= scale;
  }
}

template <typename T>
void transform_rows(PostTransform transform, T* begin, T* end, int64_t columns) {
  if (transform == PostTransform::Logistic) {
    std::transform(begin, end, begin, [](T score) { return 1 / (1 + std::exp(-score)); });
  } else if (transform == PostTransform::Probit) {
    std::transform(begin, end, begin, [](T score) { return static_cast<T>(probit(score)); });
  } else if (transform != PostTransform::None) {
    for (T* row = begin; row != end; row += columns)
      softmax_row(std::span(row, row + columns), transform == PostTransform::SoftmaxZero);
  }
}

}  // namespace

void ScoreWriter::set_label(const KernelContext& context, int64_t row, int64_t winner) const {
  Tensor& labels = context.output(0);
  if (labels.dtype() == DataType::String) {
    labels.data<std::string>()[row] = params_.labels.data<std::string>()[winner];
  } else {
    labels.data<int64_t>()[row] = params_.labels.data<int64_t>()[winner];
  }
}

void ScoreWriter::choose_labels(const KernelContext& context, int64_t begin, int64_t end) const {
  if (!params_.is_classifier()) return;
  const float* row = scores(context).data<float>() + begin * columns();
  for (int64_t i = begin; i < end; ++i, row += columns()) {
    set_label(context, i,
              params_.threshold ? int64_t{row[1] > *params_.threshold}
                                : std::max_element(row, row + columns()) - row);
  }
}

void ScoreWriter::transform(const KernelContext& context, int64_t begin, int64_t end) const {
  Tensor& matrix = scores(context);
  if (matrix.dtype() == DataType::Float64) {
    auto* all = matrix.data<double>();
    return transform_rows(params_.transform, all + begin * columns(), all + end * columns(), columns());
  }
  float* first = matrix.data<float>() + begin * columns();
  float* last = first + (end - begin) * columns();
  if (params_.first != ml::FirstScore::Computed) {
    const float total = params_.first == ml::FirstScore::Complement ? 1 : 0;
    for (float* row = first; row != last; row += 2) row[0] = total - row[1];
  }
  if (params_.transform == PostTransform::Logistic) {
    simd_.unary({UnaryOp::Sigmoid}, first, first, last - first);
  } else if (params_.transform == PostTransform::Softmax) {
    softmax_rows(simd_, first, last, columns());
  } else {
    transform_rows(params_.transform, first, last, columns());
  }
}

int64_t scored_rows_per_task(int64_t rows, int64_t row_cost, int64_t limit, const Threads& threads) {
  const int64_t share = ceil_div(rows, static_cast<int64_t>(threads.count()));
  return std::min({std::max(share, kMinTaskCost / std::max<int64_t>(row_cost, 1)), rows, limit});
}

}  // namespace ferrule::detail::cpu
