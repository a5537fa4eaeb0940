#include "providers/cpu/reduce_along_axis.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/reduce.hpp"
#include "providers/cpu/reduction.hpp"
#include "providers/cpu/scalar_math.hpp"
#include "providers/cpu/working_copy.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Neighbouring lines that advance together. They fill whole cache lines, and their state stays in L1.
constexpr std::int64_t kLinesPerGroup = 256;

/// A shape seen as [outer, length, inner]: `outer * inner` lines along one axis.
struct Lines {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;

  Lines(const Shape& shape, std::size_t axis)
      : outer(shape.element_count(0, axis)),
        length(shape[axis]),
        inner(shape.element_count(axis + 1, shape.rank())) {}

  /// Calls `body(line, offset, count)` for groups of `count` neighbouring lines. `line` numbers the first
  /// one, and `offset` is where it begins.
  void for_each_group(const Threads& threads,
                      FunctionRef<void(std::int64_t, std::int64_t, std::int64_t)> body) const {
    const std::int64_t groups = ceil_div(inner, kLinesPerGroup);
    const std::int64_t group_cost = length * std::min(inner, kLinesPerGroup);
    threads.for_ranges(outer * groups, group_cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t slice = task / groups;
        const std::int64_t column = task % groups * kLinesPerGroup;
        body(slice * inner + column, slice * length * inner + column,
             std::min(kLinesPerGroup, inner - column));
      }
    });
  }
};

/// For `count` neighbouring lines, finds the first or last place of each one's extreme.
template <typename T>
void locate(const Lines& lines, bool select_last, const T* x, const T* extremes, std::int64_t* y,
            std::int64_t count) {
  // A line that has a NaN has it as its extreme.
  const auto matches = [](T value, T extreme) { return value == extreme || scalar::is_nan(value); };
  const std::int64_t step = select_last ? -1 : 1;
  const std::int64_t preferred = select_last ? lines.length - 1 : 0;
  if (lines.inner == 1) {
    std::int64_t index = preferred;
    while (!matches(x[index], *extremes)) index += step;
    *y = index;
    return;
  }
  // Towards the preferred end, so that its matches are written last.
  for (std::int64_t distance = lines.length; distance-- > 0;) {
    const std::int64_t index = preferred + distance * step;
    const T* row = x + index * lines.inner;
    for (std::int64_t i = 0; i < count; ++i) y[i] = matches(row[i], extremes[i]) ? index : y[i];
  }
}

/// Finds the extremes with a `Reduction`, and then looks for them. Neither loop has to carry both a value and
/// an index from one element to the next.
class ArgReduceKernel final : public Kernel {
 public:
  ArgReduceKernel(const Microkernels& simd, FoldOp op) : simd_(simd), op_(op) {}

  void prepare(KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const DataType type = computed_type(x.dtype());
    const ArgReduceParams params = arg_reduce_params(context.node(), x.shape().rank());
    const auto axes = std::bitset<kMaxRank>().set(params.axis);
    context.set_plan(Plan{
        .x = WorkingCopy(context, x, type),
        .reduction = Reduction(context, simd_, op_, type, x.shape(), axes),
        .extremes = context.reserve_scratch<std::byte>(context.output().element_count() * byte_width(type)),
        .lines = Lines(x.shape(), params.axis),
        .select_last = params.select_last});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const std::byte* x = plan.x.read(context, context.input(0));
    auto* y = context.output().data<std::int64_t>();
    plan.reduction.run(context, x, context.scratch<std::byte>(plan.extremes));
    dispatch(kNumbers, plan.x.type(), [&]<typename T>(T) {
      plan.lines.for_each_group(context.threads(),
                                [&](std::int64_t line, std::int64_t offset, std::int64_t count) {
                                  locate(plan.lines, plan.select_last, reinterpret_cast<const T*>(x) + offset,
                                         context.scratch<T>(plan.extremes) + line, y + line, count);
                                });
    });
  }

 private:
  struct Plan {
    WorkingCopy x;
    Reduction reduction;
    std::size_t extremes;
    Lines lines;
    bool select_last;
  };

  const Microkernels& simd_;
  FoldOp op_;
};

// The ways to accumulate. Each is computed in one of its `kTypes`.
struct RunningSum {
  static constexpr auto kTypes = kWideNumbers;
  static constexpr int kIdentity = 0;
  static constexpr auto kCombine = scalar::add;
};

struct RunningProduct {
  static constexpr auto kTypes = kWideNumbers;
  static constexpr int kIdentity = 1;
  static constexpr auto kCombine = scalar::multiply;
};

/// In float32, a logarithm would stop growing after a million equal terms.
struct RunningLogSumExp {
  static constexpr TypeList<double> kTypes{};
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();
  static constexpr auto kCombine = [](double a, double b) {
    // Equal infinities have no difference.
    if (a == b) return a + std::numbers::ln2;
    return scalar::maximum(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
  };
};

/// The running results of `count` neighbouring lines.
template <typename Running, typename T>
void accumulate(const Lines& lines, const CumulativeParams& params, const T* x, T* y, std::int64_t count) {
  const std::int64_t step = params.reverse ? -lines.inner : lines.inner;
  // An exclusive result takes in the element before its place.
  const std::int64_t lag = params.exclusive ? step : 0;
  std::int64_t place = params.reverse ? (lines.length - 1) * lines.inner : 0;
  for (std::int64_t i = 0; i < count; ++i)
    y[place + i] = params.exclusive ? T{Running::kIdentity} : x[place + i];
  T result = y[place];
  for (std::int64_t done = 1; done < lines.length; ++done) {
    place += step;
    if (count == 1) {
      y[place] = result = Running::kCombine(result, x[place - lag]);
    } else {
      for (std::int64_t i = place; i < place + count; ++i) y[i] = Running::kCombine(y[i - step], x[i - lag]);
    }
  }
}

struct CumulativePlan {
  WorkingCopy x;
  WorkingCopy y;
};

void prepare_in(KernelContext& context, DataType type) {
  context.set_plan(CumulativePlan{WorkingCopy(context, context.input(0), type),
                                  WorkingCopy(context, context.output(), type)});
}

void prepare_cumulative(KernelContext& context) {
  prepare_in(context, computed_type(context.input(0).dtype()));
}
void prepare_log_cum_sum_exp(KernelContext& context) { prepare_in(context, DataType::Float64); }

template <typename Running>
void run_cumulative(const KernelContext& context) {
  const auto& plan = context.plan<CumulativePlan>();
  const Shape& shape = context.input(0).shape();
  const CumulativeParams params =
      cumulative_params(context.node(), shape.rank(), context.has_input(1) ? &context.input(1) : nullptr);
  const Lines lines(shape, params.axis);
  const std::byte* x = plan.x.read(context, context.input(0));
  plan.y.write(context, context.output(), [&](std::byte* y) {
    dispatch(Running::kTypes, plan.x.type(), [&]<typename T>(T) {
      lines.for_each_group(context.threads(),
                           [&](std::int64_t /*line*/, std::int64_t offset, std::int64_t count) {
                             accumulate<Running>(lines, params, reinterpret_cast<const T*>(x) + offset,
                                                 reinterpret_cast<T*>(y) + offset, count);
                           });
    });
  });
}

}  // namespace

void add_along_axis_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto arg_reduce = [&simd](FoldOp op) -> KernelFactory {
    return [&simd, op](KernelSetup& /*setup*/) { return std::make_unique<ArgReduceKernel>(simd, op); };
  };
  const KernelCheck ordered = input_types(data_types(kNumbers + kHalfFloats));
  registry.add("ArgMax", 1, arg_reduce(FoldOp::Max), ordered);
  registry.add("ArgMin", 1, arg_reduce(FoldOp::Min), ordered);
  const KernelCheck summable = input_types(data_types(kWideNumbers + kHalfFloats));
  registry.add("CumSum", 11, plain_kernel(run_cumulative<RunningSum>, prepare_cumulative), summable);
  registry.add("CumProd", 26, plain_kernel(run_cumulative<RunningProduct>, prepare_cumulative), summable);
  registry.add("LogCumSumExp", 29, plain_kernel(run_cumulative<RunningLogSumExp>, prepare_log_cum_sum_exp),
               input_types(data_types(kFloats + kHalfFloats)));
}

}  // namespace ferrule::detail::cpu
