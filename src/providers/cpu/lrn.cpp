// In either layout, an element's neighbour in the next channel lies a fixed distance further on. So the sums
// are shifted copies of a contiguous item, added up: an image, or with channels last, a pixel.
#include "providers/cpu/lrn.hpp"

#include <algorithm>
#include <cmath>

#include "ops/pool.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

using std::int64_t;

// The elements that are normalized together, whose sums stay in the first-level cache.
constexpr int64_t kBlockSize = 2048;

struct Plan {
  LrnParams params;
  int64_t channels;
  /// The distance from one channel to the next.
  int64_t stride;
};

/// For the elements of an item from `begin` to before `end`.
template <typename T>
void sum_squares(const Plan& plan, const T* x, T* sums, int64_t begin, int64_t end) {
  const int64_t before = std::min((plan.params.size - 1) / 2, plan.channels - 1);
  const int64_t after = std::min(plan.params.size / 2, plan.channels - 1);
  std::fill(sums + begin, sums + end, T{0});
  for (int64_t shift = -before * plan.stride; shift <= after * plan.stride; shift += plan.stride) {
    const int64_t last = std::min(end, plan.channels * plan.stride - shift);
    for (int64_t i = std::max(begin, -shift); i < last; ++i) sums[i] += x[i + shift] * x[i + shift];
  }
}

/// `y` holds the sums.
template <typename T>
void normalize(const LrnParams& params, const T* x, T* y, int64_t count) {
  const T bias = params.bias;
  const T scale = params.alpha / static_cast<T>(params.size);
  const auto divide_by = [&](auto power) {
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] / power(bias + scale * y[i]);
  };
  // Square roots vectorize, and nearly every network keeps the default.
  if (params.beta == 0.75F)
    return divide_by([](T base) { return std::sqrt(base) * std::sqrt(std::sqrt(base)); });
  if (params.beta == 0.5F) return divide_by([](T base) { return std::sqrt(base); });
  divide_by([beta = T{params.beta}](T base) { return std::pow(base, beta); });
}

void prepare_lrn(KernelContext& context) {
  const Shape& shape = context.input(0).shape();
  const std::size_t axis = is_channels_last(context.node()) ? shape.rank() - 1 : 1;
  context.set_plan(
      Plan{lrn_params(context.node()), shape[axis], shape.element_count(axis + 1, shape.rank())});
}

void run_lrn(const KernelContext& context) {
  const Plan& plan = context.plan<Plan>();
  const int64_t item_size = plan.channels * plan.stride;
  dispatch(kFloats, context.output().dtype(), [&]<typename T>(T) {
    const T* x = context.input(0).data<T>();
    T* y = context.output().data<T>();
    context.threads().for_ranges(
        context.output().element_count(), plan.params.size, [&](int64_t begin, int64_t end) {
          while (begin < end) {
            const int64_t first = begin % item_size;
            const int64_t count = std::min({kBlockSize, item_size - first, end - begin});
            sum_squares(plan, x + (begin - first), y + (begin - first), first, first + count);
            normalize(plan.params, x + begin, y + begin, count);
            begin += count;
          }
        });
  });
}

}  // namespace

void add_lrn_kernels(KernelRegistry& registry) {
  const KernelEntry entry{plain_kernel(run_lrn, prepare_lrn), input_types(data_types(kFloats))};
  registry.add("LRN", "", 1, entry);
  registry.add("ChannelsLastLRN", kFerruleDomain, 1, entry);
}

}  // namespace ferrule::detail::cpu
