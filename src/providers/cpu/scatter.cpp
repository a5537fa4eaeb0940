// ScatterND. Updates are applied in order on one thread, since several may land on one element.
#include <algorithm>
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
  IndexedAxes axes;
  std::int64_t update_count;
  std::int64_t slice_length;
  /// The place of the `Update`s in the scratch.
  std::size_t updates;
};

void prepare_scatter_nd(KernelContext& context) {
  const Shape& data = context.input(0).shape();
  const Shape& indices = context.input(1).shape();
  const auto tuple_length = static_cast<std::size_t>(indices.back());
  const std::int64_t count = indices.element_count(0, indices.rank() - 1);
  context.set_plan(ScatterPlan{scatter_reduction(context.node()), IndexedAxes(data, 0, tuple_length), count,
                               data.element_count(tuple_length, data.rank()),
                               context.reserve_scratch<Update>(count)});
}

std::span<Update> locate_updates(const KernelContext& context, const ScatterPlan& plan) {
  const Tensor& indices = context.input(1);
  auto* updates = context.scratch<Update>(plan.updates);
  dispatch(TypeList<std::int64_t, std::int32_t>(), indices.dtype(), [&]<typename Index>(Index) {
    const Index* tuple = indices.data<Index>();
    for (std::int64_t i = 0; i < plan.update_count; ++i, tuple += plan.axes.sizes.rank()) {
      updates[i] = {.target = plan.axes.offset(tuple), .source = i * plan.slice_length};
    }
  });
  return {updates, static_cast<std::size_t>(plan.update_count)};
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

void run_scatter_nd(const KernelContext& context) {
  const auto& plan = context.plan<ScatterPlan>();
  const Tensor& values = context.input(2);
  Tensor& output = context.output();
  const std::span<Update> updates = locate_updates(context, plan);
  copy_all(context.input(0), output, context.threads());

  if (plan.reduction == ScatterReduction::None) {
    return dispatch_movable(output.dtype(), [&]<typename T>(const T&) {
      for (const auto [target, source] : updates) {
        std::copy_n(elements_as<T>(values) + source, plan.slice_length, elements_as<T>(output) + target);
      }
    });
  }
  if (plan.reduction == ScatterReduction::Mean) std::sort(updates.begin(), updates.end());
  dispatch(kReducible, output.dtype(), [&]<typename T>(T) {
    reduce_updates(plan, updates, elements_as<T>(values), elements_as<T>(output));
  });
}

std::optional<std::string> check_scatter_nd(const Node& node) {
  if (node.attributes.get_string("reduction", "none") == "none") return check_movable(node);
  const DataType type = node.input(0)->type.dtype;
  if (type == DataType::Undefined || std::ranges::count(data_types(kReducible), type) != 0)
    return std::nullopt;
  return fmt::format("ScatterND with a reduction is not implemented for {}", type);
}

}  // namespace

void add_scatter_kernels(KernelRegistry& registry) {
  registry.add("ScatterND", 11, plain_kernel(run_scatter_nd, prepare_scatter_nd), check_scatter_nd);
}

}  // namespace ferrule::detail::cpu
