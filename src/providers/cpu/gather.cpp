// Gather, GatherElements and GatherND are one loop. Each output position has a place in the data and one in
// the indices, and the tuple of indices there is added to the former. Only the strides differ.
#include <algorithm>

#include "ops/indexing.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/indexing.hpp"

namespace ferrule::detail::cpu {
namespace {

struct GatherPlan {
  /// Over the output, following the data and the indices.
  StridedLoop loop;
  IndexedAxes axes;
};

/// For operators that pick `tuples` slices in each of the data's leading positions.
GatherPlan plan_slices(const Shape& data, std::size_t axis, std::size_t tuple_length, std::int64_t tuples,
                       bool shares_tuples) {
  const auto length = static_cast<std::int64_t>(tuple_length);
  const Shape output{data.element_count(0, axis), tuples,
                     data.element_count(axis + tuple_length, data.rank())};
  const Strides data_strides{data.element_count(axis, data.rank()), 0, 1};
  const Strides index_strides{shares_tuples ? 0 : tuples * length, length, 0};
  return {StridedLoop(output, {data_strides, index_strides}), IndexedAxes(data, axis, tuple_length)};
}

void prepare_gather(KernelContext& context) {
  const Shape& data = context.input(0).shape();
  const std::size_t axis = gather_axis(context.node(), data.rank());
  context.set_plan(plan_slices(data, axis, 1, context.input(1).element_count(), /*shares_tuples=*/true));
}

void prepare_gather_nd(KernelContext& context) {
  const Shape& indices = context.input(1).shape();
  const std::size_t batch_rank = gather_batch_rank(context.node());
  context.set_plan(plan_slices(context.input(0).shape(), batch_rank, static_cast<std::size_t>(indices.back()),
                               indices.element_count(batch_rank, indices.rank() - 1),
                               /*shares_tuples=*/false));
}

void prepare_gather_elements(KernelContext& context) {
  const Shape& data = context.input(0).shape();
  const Shape& indices = context.input(1).shape();
  const std::size_t axis = gather_axis(context.node(), data.rank());
  context.set_plan(GatherPlan{element_index_loop(data, indices, axis), IndexedAxes(data, axis, 1)});
}

template <typename T, typename Index>
void gather(const GatherPlan& plan, const T* data, const Index* indices, T* output, std::int64_t begin,
            std::int64_t end) {
  const std::int64_t data_step = plan.loop.run_steps()[0];
  const std::int64_t index_step = plan.loop.run_steps()[1];
  plan.loop.for_each_run(begin, end,
                         [&](std::int64_t position, const StridedLoop::Offsets& at, std::int64_t length) {
                           const T* x = data + at[0];
                           const Index* tuple = indices + at[1];
                           T* y = output + position;
                           if (data_step == 1 && index_step == 0) {
                             std::copy_n(x + plan.axes.offset(tuple), length, y);
                           } else if (plan.axes.sizes.rank() == 1) {
                             const std::int64_t size = plan.axes.sizes[0];
                             const std::int64_t stride = plan.axes.strides[0];
                             for (std::int64_t i = 0; i < length; ++i) {
                               y[i] = x[i * data_step + checked_index(tuple[i * index_step], size) * stride];
                             }
                           } else {
                             for (std::int64_t i = 0; i < length; ++i)
                               y[i] = x[i * data_step + plan.axes.offset(tuple + i * index_step)];
                           }
                         });
}

void run_plan(const GatherPlan& plan, const Tensor& data, const Tensor& indices, Tensor& output,
              const Threads& threads) {
  threads.for_ranges(plan.loop.count(), 1, [&](std::int64_t begin, std::int64_t end) {
    dispatch_movable(data.dtype(), [&]<typename T>(const T&) {
      dispatch(TypeList<std::int64_t, std::int32_t>(), indices.dtype(), [&]<typename Index>(Index) {
        gather(plan, elements_as<T>(data), indices.data<Index>(), elements_as<T>(output), begin, end);
      });
    });
  });
}

void run_gather(const KernelContext& context) {
  run_plan(context.plan<GatherPlan>(), context.input(0), context.input(1), context.output(),
           context.threads());
}

}  // namespace

void gather_slices(const Tensor& data, const Shape& shape, std::size_t axis, const Tensor& indices,
                   Tensor& output, const Threads& threads) {
  if (output.element_count() == 0) return;
  run_plan(plan_slices(shape, axis, 1, indices.element_count(), /*shares_tuples=*/true), data, indices,
           output, threads);
}

StridedLoop element_index_loop(const Shape& data, const Shape& indices, std::size_t axis) {
  Strides data_strides = dense_strides(data);
  data_strides[axis] = 0;
  return {indices, {data_strides, dense_strides(indices)}};
}

void add_gather_kernels(KernelRegistry& registry) {
  registry.add("Gather", 1, plain_kernel(run_gather, prepare_gather), check_movable);
  registry.add("GatherElements", 11, plain_kernel(run_gather, prepare_gather_elements), check_movable);
  registry.add("GatherND", 11, plain_kernel(run_gather, prepare_gather_nd), check_movable);
}

}  // namespace ferrule::detail::cpu
