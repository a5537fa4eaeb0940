// Reductions, and pools, which reduce windows.
#include <algorithm>

#include "ops/pool.hpp"
#include "providers/cuda/kernels.hpp"
#include "runtime/gpu/operands.hpp"

namespace ferrule::detail::cuda {
namespace {

constexpr auto kReductions = std::to_array<std::pair<std::string_view, Reduction>>({
    {"ReduceSum", Reduction::Sum},
    {"ReduceMean", Reduction::Mean},
    {"ReduceMax", Reduction::Max},
    {"ReduceMin", Reduction::Min},
    {"ReduceProd", Reduction::Prod},
    {"ReduceL1", Reduction::L1},
    {"ReduceL2", Reduction::L2},
    {"ReduceSumSquare", Reduction::SumSquare},
    {"ReduceLogSum", Reduction::LogSum},
    {"GlobalAveragePool", Reduction::Mean},
    {"GlobalMaxPool", Reduction::Max},
});

void write_reduce(Plan& plan) {
  // 64 bytes of float32 or more, whether as single elements or as vectors.
  constexpr Index kNeighbours = 16;
  const Shape& shape = plan.shape(0);
  const std::bitset<kMaxRank> is_reduced = reduced_axes(plan);
  const std::array strides = {dense_strides(shape)};
  Axes kept = chosen_axes(shape, ~is_reduced, strides);
  const Axes reduced = chosen_axes(shape, is_reduced, strides);
  const bool keeps_innermost = kept.back().strides[0] == 1;

  Reduce args;
  args.reduction =
      std::ranges::find(kReductions, plan.node().op_type, &std::pair<std::string_view, Reduction>::first)
          ->second;
  args.type = element_of(plan.dtype()).value();
  args.length = to_index(count_of(reduced));
  args.is_vectorized = keeps_innermost && kept.back().size % kVector == 0;
  if (args.is_vectorized) kept.back() = {kept.back().size / kVector, {kVector}};
  args.kept = walk_of<1>(kept);
  if (args.length > 0) args.reduced = walk_of<1>(reduced);
  args.grid = team_grid(count_of(kept), args.length,
                        !keeps_innermost ? 1 : kNeighbours / (args.is_vectorized ? kVector : 1));
  plan.launch(args, plan.input(0), plan.output());
}

void write_pool(Plan& plan) {
  const PoolParams params = pool_params(plan.node());
  const Shape& shape = plan.shape(0);
  const bool is_last = is_channels_last(plan.node());
  std::array<Slide, kSpatialAxes> slides{};
  set_slides(slides, params.window, std::span(shape).subspan(is_last ? 1 : 2, shape.rank() - 2));
  const Pooling average = params.count_include_pad ? Pooling::AverageWithPadding : Pooling::Average;
  const Pool args{sliding_over(plan.dtype(), is_last ? shape[0] : shape[0] * shape[1],
                               is_last ? shape.back() : 1, slides),
                  plan.node().op_type.ends_with("MaxPool") ? Pooling::Max : average};
  plan.launch(args, plan.input(0), plan.output());
}

}  // namespace

void add_reduce_kernels(Kernels& kernels) {
  for (const auto& [type, reduction] : kReductions) kernels.add(type, write_reduce, check_floats);
  for (const std::string type : {"MaxPool", "AveragePool"}) {
    kernels.add(type, write_pool, both(check_pool, check_floats));
    kernels.add("ChannelsLast" + type, write_pool, both(check_pool, check_floats), kFerruleDomain);
  }
}

}  // namespace ferrule::detail::cuda
