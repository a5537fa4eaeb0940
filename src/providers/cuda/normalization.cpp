#include "providers/cuda/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "providers/cuda/kernels.hpp"

namespace ferrule::detail::cuda {
namespace {

void write_softmax(Plan& plan) {
  Softmax args;
  args.is_logarithmic = plan.node().is("LogSoftmax");
  plan_softmax(plan, plan.dtype(), plan.shape(0), softmax_params(plan.node(), plan.shape(0).rank()), args,
               plan.input(0), plan.output());
}

void plan_normalize(Plan& plan, Normalize args, std::int64_t rows, Place scale, Place bias) {
  args.type = element_of(plan.dtype()).value();
  args.length = to_index(plan.shape(0).element_count() / rows);
  args.is_vectorized = args.run.value == 1 && args.length % kVector == 0;
  args.grid = team_grid(rows, args.length / (args.is_vectorized ? kVector : 1));
  plan.launch(args, [scale, bias, x = plan.input(0), y = plan.output(), means = plan.output(1),
                     factors = plan.output(2)](Normalize& bound, const Addresses& at) {
    bound.source = at(x);
    bound.scale = at(scale);
    bound.bias = at(bias);
    bound.result = at(y);
    bound.means = static_cast<float*>(at(means));
    bound.inverse_deviations = static_cast<float*>(at(factors));
  });
}

void write_layer_norm(Plan& plan) {
  const Shape& shape = plan.shape(0);
  const LayerNormParams params = layer_norm_params(plan.node(), shape.rank());
  const std::int64_t rows = shape.element_count(0, params.axis);
  const std::int64_t length = shape.element_count(params.axis, shape.rank());
  if (length == 0) {
    for (const Place statistic : {plan.output(1), plan.output(2)}) {
      if (statistic) plan.fill(Tensor::from(Floats{NAN}, {}), rows, statistic);
    }
    return;
  }
  Normalize args;
  args.epsilon = params.epsilon;
  args.subtracts_mean = plan.node().is("LayerNormalization");
  std::array places = {plan.input(1), plan.input(2)};
  const auto is_one_row = [&](std::size_t input) {
    const Shape& own = plan.shape(input);
    const std::size_t leading = own.rank() - std::min(own.rank(), shape.rank() - params.axis);
    return own.element_count() == length && own.element_count(0, leading) == 1;
  };
  if (!is_one_row(1) || (places[1] && !is_one_row(2))) {
    // Parameters that broadcast in any other way are rare, and are written out for every element.
    args.groups = divisor_of(rows);
    args.group_stride = to_index(length);
    for (std::size_t i = 0; i < places.size() && places[i]; ++i) {
      const Place given = std::exchange(places[i], plan.scratch(plan.dtype(), shape.element_count()));
      plan.copy_dense(plan.dtype(), shape, {given, broadcast_strides(plan.shape(i + 1), shape.rank())},
                      places[i]);
    }
  }
  plan_normalize(plan, args, rows, places[0], places[1]);
}

void write_group_norm(Plan& plan) {
  const Shape& shape = plan.shape(0);
  const GroupNormParams params = group_norm_params(plan.node(), shape[1]);
  Normalize args;
  args.epsilon = params.epsilon;
  args.groups = divisor_of(params.groups.value());
  args.group_stride = to_index(params.scales.value() / params.groups.value());
  args.run = divisor_of(shape.element_count(1, shape.rank()) / params.scales.value());
  plan_normalize(plan, args, shape[0] * params.groups.value(), plan.input(1), plan.input(2));
}

}  // namespace

void plan_softmax(Plan& plan, DataType type, const Shape& shape, SoftmaxParams axes, Softmax args, Place from,
                  Place to) {
  constexpr Index kNeighbours = 16;
  args.type = element_of(type).value();
  args.length = to_index(shape.element_count(axes.first, axes.last));
  args.inner = divisor_of(shape.element_count(axes.last, shape.rank()));
  args.is_vectorized = args.inner.value == 1 && args.length % kVector == 0;
  args.grid = team_grid(shape.element_count() / args.length, args.length / (args.is_vectorized ? kVector : 1),
                        std::min(args.inner.value, kNeighbours));
  plan.launch(args, from, to);
}

void add_normalization_kernels(Kernels& kernels) {
  for (const std::string_view type : {"Softmax", "LogSoftmax"})
    kernels.add(type, write_softmax, check_floats);
  for (const std::string_view type : {"LayerNormalization", "RMSNormalization"})
    kernels.add(type, write_layer_norm, both(check_norm, check_floats));
  for (const std::string_view type : {"InstanceNormalization", "GroupNormalization"})
    kernels.add(type, write_group_norm, both(check_norm, check_floats));
}

}  // namespace ferrule::detail::cuda
