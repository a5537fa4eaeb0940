#include "ops/generator.hpp"

#include <algorithm>
#include <type_traits>

#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr auto kRangeTypes = kFloats + kHalfFloats + TypeList<std::int16_t, std::int32_t, std::int64_t>();

void run_shape(const KernelContext& context) {
  const Shape& shape = context.input(0).shape();
  const AxisRange axes = shape_axes(context.node(), shape.rank());
  std::copy_n(shape.begin() + axes.first, axes.count, context.output().data<std::int64_t>());
}

void run_size(const KernelContext& context) {
  *context.output().data<std::int64_t>() = context.input(0).element_count();
}

void prepare_constant_of_shape(KernelContext& context) {
  context.set_plan(constant_of_shape_value(context.node()));
}

void run_constant_of_shape(const KernelContext& context) {
  fill_all(context.plan<Tensor>(), context.output(), context.threads());
}

/// Each element is computed from its position, so that rounding errors do not add up.
template <typename T, typename Computed>
void fill_range(const KernelContext& context) {
  const auto scalar = [&](std::size_t index) {
    const T value = *elements_as<T>(context.input(index));
    if constexpr (HalfFloat<T>) {
      return Computed{value.to_float()};
    } else {
      return static_cast<Computed>(value);
    }
  };
  const Computed start = scalar(0);
  const Computed delta = scalar(2);
  T* y = elements_as<T>(context.output());
  context.threads().for_ranges(context.output().element_count(), 1,
                               [=](std::int64_t begin, std::int64_t end) {
                                 for (std::int64_t i = begin; i < end; ++i) {
                                   const Computed value = start + static_cast<Computed>(i) * delta;
                                   if constexpr (HalfFloat<T>) {
                                     y[i] = T::from(round_to_odd(value));
                                   } else {
                                     y[i] = static_cast<T>(value);
                                   }
                                 }
                               });
}

void run_range(const KernelContext& context) {
  dispatch(kRangeTypes, context.output().dtype(), [&]<typename T>(T) {
    if constexpr (HalfFloat<T>) {
      if (range_stash_type(context.node()) == DataType::Float32) return fill_range<T, float>(context);
    }
    // An integer's product may overflow where the sum does not, which is harmless without a sign.
    fill_range<T, std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>>(context);
  });
}

}  // namespace

void add_generator_kernels(KernelRegistry& registry) {
  registry.add("Shape", 1, plain_kernel(run_shape));
  registry.add("Size", 1, plain_kernel(run_size));
  registry.add("ConstantOfShape", 9, plain_kernel(run_constant_of_shape, prepare_constant_of_shape),
               check_movable);
  registry.add("Range", 11, plain_kernel(run_range), input_types(data_types(kRangeTypes)));
}

}  // namespace ferrule::detail::cpu
