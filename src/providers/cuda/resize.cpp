// One launch for each resized axis, from the tables that the CPU uses too.
#include <ranges>

#include "ops/resize_tables.hpp"
#include "providers/cuda/kernels.hpp"

namespace ferrule::detail::cuda {
namespace {

void plan_filter(Plan& plan, const Shape& shape, const ResizedAxis& axis, const AxisFilter& filter,
                 Place from, Place to) {
  static_assert(sizeof(Resample::Window) == 3 * sizeof(Index));
  std::vector<Index> windows;
  std::int64_t first_weight = 0;
  for (const FilterWindow& window : filter.windows) {
    windows.insert(windows.end(), {to_index(window.first), to_index(window.count), to_index(first_weight)});
    first_weight += window.count;
  }
  const Place window_table = plan.upload(Tensor::from(windows, {std::ssize(windows)}));
  const Place weights =
      plan.upload(Tensor::from(Floats(filter.weights.begin(), filter.weights.end()), {first_weight}));

  const std::int64_t inner = shape.element_count(axis.axis + 1, shape.rank());
  Resample args{.type = element_of(plan.dtype()).value(),
                .is_vectorized = inner % kVector == 0,
                .input_size = to_index(axis.input_size),
                .output_size = divisor_of(axis.output_size)};
  args.inner = divisor_of(args.is_vectorized ? inner / kVector : inner);
  args.grid.items = to_index(shape.element_count(0, axis.axis) * axis.output_size * args.inner.value);
  plan.launch(args, [=](Resample& bound, const Addresses& at) {
    bound.source = at(from);
    bound.result = at(to);
    bound.windows = static_cast<const Resample::Window*>(at(window_table));
    bound.weights = static_cast<const float*>(at(weights));
  });
}

void write_resize(Plan& plan) {
  const ResizeParams params = resize_params(plan.node());
  const std::array inputs = {plan.value(0), plan.value(1), plan.value(2), plan.value(3)};
  const std::vector<ResizedAxis> axes = resized_axes(plan.node(), inputs, plan.result().shape());
  Shape shape = plan.shape(0);
  Place from = plan.input(0);
  if (axes.empty()) plan.copy_dense(plan.dtype(), shape, {from, dense_strides(shape)}, plan.output());
  // The innermost axis goes first, since its launch reads least regularly and is then the smallest.
  for (const ResizedAxis& axis : std::views::reverse(axes)) {
    Shape resized = shape;
    resized[axis.axis] = axis.output_size;
    const Place to =
        &axis == &axes.front() ? plan.output() : plan.scratch(plan.dtype(), resized.element_count());
    if (params.mode == Interpolation::Nearest) {
      const Place positions = plan.upload(Tensor::from(nearest_positions(params, axis), {axis.output_size}));
      plan.gather({from, plan.dtype(), shape}, axis.axis, {positions, DataType::Int64, {axis.output_size}},
                  to);
    } else {
      plan_filter(plan, shape, axis, axis_filter(params, axis), from, to);
    }
    shape = resized;
    from = to;
  }
}

std::optional<std::string> check_resize(const Node& node) {
  const ResizeParams params = resize_params(node);
  if (params.coordinates == ResizeCoordinates::CropAndResize)
    return not_implemented(node, "with tf_crop_and_resize");
  return params.mode == Interpolation::Nearest ? std::nullopt : check_floats(node);
}

}  // namespace

void add_resize_kernels(Kernels& kernels) {
  for (const std::string_view type : {"Resize", "Upsample"}) kernels.add(type, write_resize, check_resize);
}

}  // namespace ferrule::detail::cuda
