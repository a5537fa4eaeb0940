#include "ops/loss.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/cpu/normalization.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

// Samples are summed in blocks of a fixed size, so that the result does not depend on the threads.
constexpr int64_t kBlock = 8192;

struct Totals {
  double loss = 0;
  double weight = 0;
};

struct Plan {
  LossParams params;
  int64_t blocks;
  /// The place of each block's totals in the scratch.
  std::size_t totals;
};

void prepare_loss(KernelContext& context) {
  const int64_t blocks = ceil_div(context.input(1).element_count(), kBlock);
  context.set_plan(Plan{loss_params(context.node()), blocks, context.reserve_scratch<Totals>(blocks)});
}

/// Sums the losses of some samples, and stores each if they are not reduced.
template <typename T, typename Index>
Totals sum_losses(const KernelContext& context, const LossParams& params, int64_t begin, int64_t end) {
  const Shape& shape = context.input(0).shape();
  const int64_t classes = shape[1];
  const int64_t positions = shape.element_count(2, shape.rank());
  const T* x = context.input(0).data<T>();
  const Index* targets = context.input(1).data<Index>();
  const T* weights = context.optional_data<T>(2);
  T* losses = params.reduction == LossReduction::None ? context.output().data<T>() : nullptr;
  Totals totals;
  for (int64_t sample = begin, item = begin / positions; sample < end; ++item) {
    for (const int64_t last = std::min(end, (item + 1) * positions); sample < last; ++sample) {
      const int64_t target = targets[sample];
      T loss = 0;
      if (target != params.ignored_target) {
        if (target < 0 || target >= classes)
          fail(ErrorCode::InvalidArgument, "the target {} is out of range for {} classes", target, classes);
        const T weight = weights != nullptr ? weights[target] : 1;
        loss = -x[(item * (classes - 1) + target) * positions + sample] * weight;
        totals.loss += loss;
        totals.weight += weight;
      }
      if (losses != nullptr) losses[sample] = loss;
    }
  }
  return totals;
}

template <typename T>
void run_typed_loss(const KernelContext& context) {
  const Plan& plan = context.plan<Plan>();
  const Tensor& targets = context.input(1);
  const auto sum = targets.dtype() == DataType::Int32 ? sum_losses<T, std::int32_t> : sum_losses<T, int64_t>;
  auto* totals = context.scratch<Totals>(plan.totals);
  context.threads().for_ranges(plan.blocks, kBlock, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block)
      totals[block] =
          sum(context, plan.params, block * kBlock, std::min((block + 1) * kBlock, targets.element_count()));
  });
  if (plan.params.reduction == LossReduction::None) return;
  Totals all;
  for (int64_t block = 0; block < plan.blocks; ++block) {
    all.loss += totals[block].loss;
    all.weight += totals[block].weight;
  }
  *context.output().data<T>() =
      static_cast<T>(plan.params.reduction == LossReduction::Mean ? all.loss / all.weight : all.loss);
}

void run_loss(const KernelContext& context) {
  dispatch(kFloats, context.input(0).dtype(), [&]<typename T>(T) { run_typed_loss<T>(context); });
}

}  // namespace

void add_loss_kernels(KernelRegistry& registry) {
  registry.add("NegativeLogLikelihoodLoss", 12, plain_kernel(run_loss, prepare_loss),
               input_types(data_types(kFloats)));
}

}  // namespace ferrule::detail::cpu
