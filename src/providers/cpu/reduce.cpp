#include "ops/reduce.hpp"

#include <cmath>

#include "providers/cpu/broadcast_loop.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/reduce_along_axis.hpp"
#include "providers/cpu/reduction.hpp"
#include "providers/cpu/working_copy.hpp"

namespace ferrule::detail::cpu {
namespace {

/// What becomes of each folded value.
enum class Finish : std::uint8_t { None, Mean, Root, Log };

DataType working_type(DataType type, Finish finish) {
  if (type == DataType::Bool) return DataType::UInt8;
  if (!is_integer(type) || finish == Finish::None) return computed_type(type);
  if (finish != Finish::Mean) return DataType::Float64;
  // A mean fits its type even where the sum does not.
  return type == DataType::UInt64 ? type : DataType::Int64;
}

/// `length` elements were folded into each of the `count` values.
template <typename T>
void finish_values(Finish finish, T* y, std::int64_t count, std::int64_t length) {
  if constexpr (std::is_floating_point_v<T>) {
    if (finish == Finish::Root) std::transform(y, y + count, y, [](T x) { return std::sqrt(x); });
    if (finish == Finish::Log) std::transform(y, y + count, y, [](T x) { return std::log(x); });
  } else if (length == 0) {
    return;
  }
  if (finish == Finish::Mean)
    std::transform(y, y + count, y, [&](T x) { return x / static_cast<T>(length); });
}

std::bitset<kMaxRank> reduced_axes(const KernelContext& context) {
  const Tensor* axes = context.has_input(1) ? &context.input(1) : nullptr;
  return reduce_params(context.node(), context.input(0).shape().rank(), axes).axes;
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Microkernels& simd, FoldOp op, Finish finish) : simd_(simd), op_(op), finish_(finish) {}

  void prepare(KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const DataType type = working_type(x.dtype(), finish_);
    context.set_plan(Plan{WorkingCopy(context, x, type), WorkingCopy(context, context.output(), type),
                          Reduction(context, simd_, op_, type, x.shape(), reduced_axes(context))});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const std::int64_t count = context.output().element_count();
    const std::int64_t length = context.input(0).element_count() / count;
    plan.y.write(context, context.output(), [&](std::byte* y) {
      plan.reduction.run(context, plan.x.read(context, context.input(0)), y);
      if (finish_ == Finish::None) return;
      dispatch(kFloats + TypeList<std::int64_t, std::uint64_t>{}, plan.y.type(), [&]<typename T>(T) {
        context.threads().for_ranges(count, 2, [&](std::int64_t begin, std::int64_t end) {
          finish_values(finish_, reinterpret_cast<T*>(y) + begin, end - begin, length);
        });
      });
    });
  }

 private:
  struct Plan {
    WorkingCopy x;
    WorkingCopy y;
    Reduction reduction;
  };

  const Microkernels& simd_;
  FoldOp op_;
  Finish finish_;
};

/// Computes log(sum(exp(x - m))) + m, where m is the maximum, so that no exponential overflows.
class LogSumExpKernel final : public Kernel {
 public:
  explicit LogSumExpKernel(const Microkernels& simd) : simd_(simd) {}

  void prepare(KernelContext& context) const override {
    const Tensor& input = context.input(0);
    const std::bitset<kMaxRank> axes = reduced_axes(context);
    const DataType type = working_type(input.dtype(), Finish::Log);
    const ArrayType x{type, input.shape()};
    ArrayType maxima = x;
    for (std::size_t axis = 0; axis < x.shape.rank(); ++axis) {
      if (axes[axis]) maxima.shape[axis] = 1;
    }
    const auto reserve = [&](const ArrayType& array) {
      return context.reserve_scratch<std::byte>(checked_mul(array.shape.element_count(), byte_width(type)));
    };
    const ArrayType result = ArrayType::of(context.output());
    const ArrayType sums{type, result.shape};
    const auto [shift, exponentiate, finish] = inner_loops(type);
    context.set_plan(Plan{.x = WorkingCopy(context, input, type),
                          .maximum = Reduction(context, simd_, FoldOp::Max, type, x.shape, axes),
                          .shift = BroadcastLoop(shift, std::array{x, maxima}, x),
                          .exponentiate = BroadcastLoop(exponentiate, std::array{x}, x),
                          .sum = Reduction(context, simd_, FoldOp::Sum, type, x.shape, axes),
                          .finish = BroadcastLoop(finish, std::array{sums, sums}, result),
                          .maxima = reserve(maxima),
                          .terms = reserve(x),
                          .sums = reserve(sums)});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const std::byte* x = plan.x.read(context, context.input(0));
    auto* maxima = context.scratch<std::byte>(plan.maxima);
    auto* terms = context.scratch<std::byte>(plan.terms);
    auto* sums = context.scratch<std::byte>(plan.sums);
    plan.maximum.run(context, x, maxima);
    plan.shift.run(context.threads(), {x, maxima}, terms);
    plan.exponentiate.run(context.threads(), {terms}, terms);
    plan.sum.run(context, terms, sums);
    plan.finish.run(context.threads(), {sums, maxima}, context.output().bytes());
  }

 private:
  struct Plan {
    WorkingCopy x;
    Reduction maximum;
    BroadcastLoop shift;
    BroadcastLoop exponentiate;
    Reduction sum;
    BroadcastLoop finish;
    std::size_t maxima;
    std::size_t terms;
    std::size_t sums;
  };

  std::array<InnerLoop, 3> inner_loops(DataType type) const {
    return dispatch(kFloats, type, [&]<typename T>(T) {
      // An infinite maximum is the result, but subtracting it from itself has made a NaN of the sum.
      const auto finish = [](T sum, T maximum) {
        return std::isinf(maximum) ? maximum : std::log(sum) + maximum;
      };
      if constexpr (std::is_same_v<T, float>) {
        return std::array{vector_loop<BinaryOp::Sub>(simd_), vector_loop<UnaryOp::Exp>(simd_),
                          plain_loop<T, T, T>(finish)};
      } else {
        return std::array{plain_loop<T, T, T>([](T a, T b) { return a - b; }),
                          plain_loop<T, T>([](T x) { return std::exp(x); }), plain_loop<T, T, T>(finish)};
      }
    });
  }

  const Microkernels& simd_;
};

}  // namespace

void add_reduce_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const KernelCheck summable = input_types(data_types(kWideNumbers + kHalfFloats));
  const KernelCheck ordered = input_types(data_types(kNumbers + kHalfFloats + kBool));
  const auto reduce = [&simd](FoldOp op, Finish finish = Finish::None) -> KernelFactory {
    return [&simd, op, finish](KernelSetup& /*setup*/) {
      return std::make_unique<ReduceKernel>(simd, op, finish);
    };
  };
  const auto log_sum_exp = [&simd](KernelSetup& /*setup*/) {
    return std::make_unique<LogSumExpKernel>(simd);
  };

  registry.add("ReduceSum", 1, reduce(FoldOp::Sum), summable);
  registry.add("ReduceMean", 1, reduce(FoldOp::Sum, Finish::Mean), summable);
  registry.add("ReduceMax", 1, reduce(FoldOp::Max), ordered);
  registry.add("ReduceMin", 1, reduce(FoldOp::Min), ordered);
  registry.add("ReduceProd", 1, reduce(FoldOp::Product), summable);
  registry.add("ReduceL1", 1, reduce(FoldOp::SumOfMagnitudes), summable);
  registry.add("ReduceL2", 1, reduce(FoldOp::SumOfSquares, Finish::Root), summable);
  registry.add("ReduceSumSquare", 1, reduce(FoldOp::SumOfSquares), summable);
  registry.add("ReduceLogSum", 1, reduce(FoldOp::Sum, Finish::Log), summable);
  registry.add("ReduceLogSumExp", 1, log_sum_exp, summable);
  add_along_axis_kernels(registry, simd);
}

}  // namespace ferrule::detail::cpu
