// ScatterND and ScatterElements. All threads turn the indices into offsets. One then applies the updates in
// order, since several may land on one element.
#include <algorithm>
#include <complex>
#include <functional>
#include <span>
#include <type_traits>

#include "ops/indexing.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/indexing.hpp"
#include "providers/cpu/scalar_math.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kReducible = kNumbers + kHalfFloats + kBool;

/// The offsets of one slice in the output and in the updates.
struct Update {
  std::int64_t target;
  std::int64_t source;

  auto operator<=>(const Update&) const = default;
};

struct ScatterPlan {
  ScatterReduction reduction;
  /// Over the updates, following the data and the indices.
  StridedLoop loop;
  IndexedAxes axes;
  std::int64_t slice_length;
  /// The place of the `Update`s in the scratch.
  std::size_t updates;
};

void set_plan(KernelContext& context, const StridedLoop& loop, const IndexedAxes& axes,
              std::int64_t slice_length) {
  context.set_plan(ScatterPlan{scatter_reduction(context.node()), loop, axes, slice_length,
                               context.reserve_scratch<Update>(loop.count())});
}

void prepare_scatter_nd(KernelContext& context) {
  const Shape& data = context.input(0).shape();
  const Shape& indices = context.input(1).shape();
  const auto tuple_length = static_cast<std::size_t>(indices.back());
  const StridedLoop tuples({indices.element_count(0, indices.rank() - 1)},
                           {Strides{}, Strides{indices.back()}});
  set_plan(context, tuples, IndexedAxes(data, 0, tuple_length),
           data.element_count(tuple_length, data.rank()));
}

void prepare_scatter_elements(KernelContext& context) {
  const Shape& data = context.input(0).shape();
  const std::size_t axis = gather_axis(context.node(), data.rank());
  set_plan(context, element_index_loop(data, context.input(1).shape(), axis), IndexedAxes(data, axis, 1), 1);
}

template <typename Index>
void locate_range(const ScatterPlan& shared_plan, const Index* indices, Update* updates, std::int64_t begin,
                  std::int64_t end) {
  // A copy, which no store to the updates can be suspected of changing.
  const ScatterPlan plan = shared_plan;
  const StridedLoop::Offsets& steps = plan.loop.run_steps();
  plan.loop.for_each_run(begin, end, [&](std::int64_t first, StridedLoop::Offsets at, std::int64_t length) {
    for (std::int64_t i = 0; i < length; ++i) {
      updates[first + i] = {.target = at[0] + i * steps[0] + plan.axes.offset(indices + at[1] + i * steps[1]),
                            .source = (first + i) * plan.slice_length};
    }
  });
}

std::span<Update> locate_updates(const KernelContext& context, const ScatterPlan& plan) {
  const Tensor& indices = context.input(1);
  auto* updates = context.scratch<Update>(plan.updates);
  context.threads().for_ranges(plan.loop.count(), 4, [&](std::int64_t begin, std::int64_t end) {
    dispatch(TypeList<std::int64_t, std::int32_t>(), indices.dtype(),
             [&]<typename Index>(Index) { locate_range(plan, indices.data<Index>(), updates, begin, end); });
  });
  return {updates, static_cast<std::size_t>(plan.loop.count())};
}

template <typename T>
void replace_slices(std::span<const Update> updates, std::int64_t length, const T* values, T* y) {
  if (length == 1) {
    for (const auto [target, source] : updates) y[target] = values[source];
  } else {
    for (const auto [target, source] : updates) std::copy_n(values + source, length, y + target);
  }
}

template <typename T, typename Combine>
void combine_updates(std::span<const Update> updates, std::int64_t length, const T* values, T* y,
                     Combine combine) {
  for (const auto [target, source] : updates) {
    std::transform(y + target, y + target + length, values + source, y + target, [=](T a, T b) {
      if constexpr (HalfFloat<T>) {
        return T::from(combine(a.to_float(), b.to_float()));
      } else {
        return combine(a, b);
      }
    });
  }
}

/// The value in a type in which the sum of any number of `T`s does not overflow.
template <typename T>
auto summand(T value) {
  if constexpr (HalfFloat<T>) {
    return double{value.to_float()};
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<long double>(value);
  } else {
    return static_cast<__int128>(value);
  }
}

template <typename T, typename Sum>
T mean_of(Sum sum, std::int64_t count) {
  if constexpr (HalfFloat<T>) {
    return T::from(round_to_odd(sum / count));
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(sum / count);
  } else {
    return static_cast<T>(sum / count - (sum % count < 0 ? 1 : 0));
  }
}

template <typename T>
void average_updates(std::span<const Update> sorted, std::int64_t length, const T* values, T* y) {
  for (auto first = sorted.begin(); first != sorted.end();) {
    const std::int64_t target = first->target;
    const auto last =
        std::find_if(first, sorted.end(), [&](const Update& next) { return next.target != target; });
    for (std::int64_t i = 0; i < length; ++i) {
      auto sum = summand(y[target + i]);
      for (const Update& update : std::span(first, last)) sum += summand(values[update.source + i]);
      y[target + i] = mean_of<T>(sum, 1 + (last - first));
    }
    first = last;
  }
}

template <typename T>
void reduce_updates(const ScatterPlan& plan, std::span<const Update> updates, const T* values, T* y) {
  using enum ScatterReduction;
  const auto apply = [&](auto combine) { combine_updates(updates, plan.slice_length, values, y, combine); };
  if constexpr (std::is_same_v<T, bool>) {
    return plan.reduction == Add || plan.reduction == Max ? apply(std::logical_or())
                                                          : apply(std::logical_and());
  } else if constexpr (requires(T value) { value.imag(); }) {
    return plan.reduction == Add ? apply(std::plus()) : apply(std::multiplies());
  } else {
    switch (plan.reduction) {
      case Add: return apply(scalar::add);
      case Mul: return apply(scalar::multiply);
      case Max: return apply(scalar::maximum);
      case Min: return apply(scalar::minimum);
      default: return average_updates(updates, plan.slice_length, values, y);
    }
  }
}

void run_scatter(const KernelContext& context) {
  const auto& plan = context.plan<ScatterPlan>();
  const Tensor& values = context.input(2);
  Tensor& output = context.output();
  const std::span<Update> updates = locate_updates(context, plan);
  copy_all(context.input(0), output, context.threads());

  if (plan.reduction == ScatterReduction::None) {
    return dispatch_movable(output.dtype(), [&]<typename T>(const T&) {
      replace_slices(updates, plan.slice_length, elements_as<T>(values), elements_as<T>(output));
    });
  }
  if (plan.reduction == ScatterReduction::Mean) std::sort(updates.begin(), updates.end());
  const auto reduce = [&]<typename T>(T) {
    reduce_updates(plan, updates, elements_as<T>(values), elements_as<T>(output));
  };
  if (output.dtype() == DataType::Complex64) return reduce(std::complex<float>());
  if (output.dtype() == DataType::Complex128) return reduce(std::complex<double>());
  dispatch(kReducible, output.dtype(), reduce);
}

std::optional<std::string> check_scatter(const Node& node) {
  const std::string_view reduction = node.attributes.get_string("reduction", "none");
  if (reduction == "none") return check_movable(node);
  const DataType type = node.input(0)->type.dtype;
  if (type == DataType::Undefined || std::ranges::count(data_types(kReducible), type) != 0)
    return std::nullopt;
  const bool is_complex = type == DataType::Complex64 || type == DataType::Complex128;
  if (is_complex && (reduction == "add" || reduction == "mul")) return std::nullopt;
  return fmt::format("{} with the reduction {} is not implemented for {}", node.op_type, quote(reduction),
                     type);
}

}  // namespace

void add_scatter_kernels(KernelRegistry& registry) {
  registry.add("ScatterND", 11, plain_kernel(run_scatter, prepare_scatter_nd), check_scatter);
  registry.add("ScatterElements", 11, plain_kernel(run_scatter, prepare_scatter_elements), check_scatter);
  registry.add("Scatter", 9, plain_kernel(run_scatter, prepare_scatter_elements), check_scatter);
}

}  // namespace ferrule::detail::cpu
