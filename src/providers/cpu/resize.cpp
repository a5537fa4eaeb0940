#include "providers/cpu/resize.hpp"

#include <algorithm>
#include <array>

#include "ops/resize_tables.hpp"
#include "providers/cpu/cast.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/interpolation.hpp"

namespace ferrule::detail::cpu {
namespace {

/// The positions along one axis of the output that lie outside the input.
struct Extrapolated {
  std::size_t axis;
  Ints positions;
};

struct ResizePlan {
  /// Null if no axis changes.
  std::shared_ptr<const ResizeMethod> method;
  std::vector<Extrapolated> extrapolated;
  Tensor extrapolation_value;
};

/// A string is empty, and a complex number is real.
Tensor extrapolation_element(DataType type, float value) {
  Tensor element = Tensor::zeros(type, {});
  if (is_integer(type)) value = std::rint(value);
  if (type != DataType::String)
    converter(DataType::Float32, ElementParts(type).type)(&value, element.bytes(), 1);
  return element;
}

void prepare_resize(KernelContext& context) {
  std::array<const Tensor*, 4> inputs{};
  for (std::size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = context.has_input(i) ? &context.input(i) : nullptr;
  const ResizeParams params = resize_params(context.node());
  const std::vector<ResizedAxis> axes = resized_axes(context.node(), inputs, context.output().shape());

  ResizePlan plan;
  if (!axes.empty()) {
    plan.method = params.mode == Interpolation::Nearest ? plan_nearest_resize(context, params, axes)
                                                        : plan_filtered_resize(context, params, axes);
  }
  for (const ResizedAxis& axis : axes) {
    Ints positions = extrapolated_positions(params, axis);
    if (!positions.empty()) plan.extrapolated.push_back({axis.axis, std::move(positions)});
  }
  if (!plan.extrapolated.empty())
    plan.extrapolation_value = extrapolation_element(context.output().dtype(), params.extrapolation_value);
  context.set_plan(std::move(plan));
}

void extrapolate(const Extrapolated& outside, const Tensor& value, Tensor& output, const Threads& threads) {
  const Shape& shape = output.shape();
  const std::int64_t run = shape.element_count(outside.axis + 1, shape.rank());
  const auto fill = [&](std::int64_t begin, std::int64_t end) {
    dispatch_movable(output.dtype(), [&]<typename T>(const T&) {
      for (std::int64_t plane = begin; plane < end; ++plane) {
        T* y = elements_as<T>(output) + plane * shape[outside.axis] * run;
        for (const std::int64_t at : outside.positions)
          std::fill_n(y + at * run, run, *elements_as<T>(value));
      }
    });
  };
  threads.for_ranges(shape.element_count(0, outside.axis), std::ssize(outside.positions) * run, fill);
}

void run_resize(const KernelContext& context) {
  const auto& plan = context.plan<ResizePlan>();
  if (plan.method == nullptr) return copy_all(context.input(0), context.output(), context.threads());
  plan.method->run(context);
  for (const Extrapolated& outside : plan.extrapolated)
    extrapolate(outside, plan.extrapolation_value, context.output(), context.threads());
}

}  // namespace

void add_resize_kernels(KernelRegistry& registry) {
  const auto check = [](const Node& node) { return check_sampled_type(node, resize_params(node).mode); };
  registry.add("Upsample", 1, plain_kernel(run_resize, prepare_resize), check);
  registry.add("Resize", 10, plain_kernel(run_resize, prepare_resize), check);
}

}  // namespace ferrule::detail::cpu
