// Operators that map each row along an axis to another: Softmax, LogSoftmax, Hardmax and LpNormalization.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "ops/normalization.hpp"
#include "providers/cpu/normalization.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The row is not empty, and `y` may be `x`.
template <typename T>
using RowFunction = void (*)(const Microkernels& simd, const T* x, T* y, int64_t count);

/// The first maximum, or the first NaN.
template <typename T>
int64_t place_of_maximum(const T* x, int64_t count) {
  int64_t best = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::isnan(x[i])) return i;
    if (x[i] > x[best]) best = i;
  }
  return best;
}

template <bool Logarithm>
void softmax(const Microkernels& simd, const float* x, float* y, int64_t count) {
  simd.softmax(x, y, count, Logarithm);
}

template <bool Logarithm>
void softmax(const Microkernels& /*simd*/, const double* x, double* y, int64_t count) {
  const int64_t best = place_of_maximum(x, count);
  const double maximum = x[best];
  // The weight of the maximum is 1, which would swallow small ones, so it is kept out of the sum.
  double others = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double shifted = x[i] - maximum;
    const double weight = std::exp(shifted);
    others += i == best ? weight - 1 : weight;
    y[i] = Logarithm ? shifted : weight;
  }
  const double total = Logarithm ? std::log1p(others) : 1 + others;
  for (int64_t i = 0; i < count; ++i) y[i] = Logarithm ? y[i] - total : y[i] / total;
}

template <typename T>
void hardmax(const Microkernels& /*simd*/, const T* x, T* y, int64_t count) {
  const int64_t best = place_of_maximum(x, count);
  std::fill_n(y, count, T{0});
  y[best] = 1;
}

template <typename T, int Order>
void lp_norm(const Microkernels& /*simd*/, const T* x, T* y, int64_t count) {
  const double total =
      sum_in_double(x, count, [](double value) { return Order == 1 ? std::fabs(value) : value * value; });
  const double norm = Order == 1 ? total : std::sqrt(total);
  if (norm == 0) return std::fill(y, y + count, T{0});
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<T>(x[i] / norm);
}

template <typename T>
RowFunction<T> row_function(const Node& node) {
  if (node.is("Softmax")) return softmax<false>;
  if (node.is("LogSoftmax")) return softmax<true>;
  if (node.is("Hardmax")) return hardmax<T>;
  return node.attributes.get_int("p", 2) == 1 ? lp_norm<T, 1> : lp_norm<T, 2>;
}

template <typename T>
class RowKernel final : public Kernel {
 public:
  RowKernel(const Node& node, const Microkernels& simd) : simd_(simd), function_(row_function<T>(node)) {}

  void prepare(KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const SoftmaxParams params = softmax_params(context.node(), shape.rank());
    Plan plan{shape.element_count(0, params.first), shape.element_count(params.first, params.last),
              shape.element_count(params.last, shape.rank())};
    const auto threads = static_cast<int64_t>(context.threads().count());
    if (plan.inner > 1)
      plan.rows =
          context.reserve_scratch<T>(checked_mul(plan.size, std::min(plan.inner, kColumns) * threads));
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const T* x = context.input(0).data<T>();
    T* y = context.output().data<T>();
    if (plan.inner == 1) {
      return context.threads().for_ranges(plan.outer, plan.size * kCost, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row)
          function_(simd_, x + row * plan.size, y + row * plan.size, plan.size);
      });
    }
    const int64_t blocks = ceil_div(plan.inner, kColumns);
    context.threads().for_each(plan.outer * blocks, [&](int64_t task, std::size_t thread) {
      const int64_t column = task % blocks * kColumns;
      const int64_t columns = std::min(kColumns, plan.inner - column);
      const int64_t offset = task / blocks * plan.size * plan.inner + column;
      T* rows = context.scratch<T>(plan.rows) +
                static_cast<int64_t>(thread) * plan.size * std::min(plan.inner, kColumns);
      transpose(x + offset, plan.inner, rows, plan.size, plan.size, columns);
      for (T* row = rows; row < rows + columns * plan.size; row += plan.size)
        function_(simd_, row, row, plan.size);
      transpose(rows, plan.size, y + offset, plan.inner, columns, plan.size);
    });
  }

 private:
  // An exponential costs about as much as moving this many elements.
  static constexpr int64_t kCost = 4;
  // Along an inner axis, this many columns at a time are turned into rows.
  static constexpr int64_t kColumns = 64;

  struct Plan {
    int64_t outer;
    int64_t size;
    int64_t inner;
    std::size_t rows = 0;
  };

  void transpose(const T* x, int64_t x_stride, T* y, int64_t y_stride, int64_t rows, int64_t columns) const {
    if constexpr (std::is_same_v<T, float>) {
      simd_.transpose(x, x_stride, y, y_stride, rows, columns);
    } else {
      for (int64_t r = 0; r < rows; ++r) {
        for (int64_t c = 0; c < columns; ++c) y[c * y_stride + r] = x[r * x_stride + c];
      }
    }
  }

  const Microkernels& simd_;
  RowFunction<T> function_;
};

}  // namespace

void add_softmax_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto create = [&simd](KernelSetup& setup) {
    return dispatch(kFloats, setup.dtype(0), [&]<typename T>(T) -> std::unique_ptr<Kernel> {
      return std::make_unique<RowKernel<T>>(setup.node(), simd);
    });
  };
  for (const char* type : {"Softmax", "LogSoftmax", "Hardmax", "LpNormalization"})
    registry.add(type, 1, create, input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
