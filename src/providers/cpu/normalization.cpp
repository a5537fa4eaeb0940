// Normalization by a mean and a deviation: of a layer, a group of channels, or a batch.
#include "providers/cpu/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "ops/normalization.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

struct Moments {
  double mean = 0;
  double variance = 0;
};

/// Merges the moments of blocks that fit the first-level cache, so that memory is read once.
Moments moments_of(const Microkernels& simd, const float* x, int64_t count) {
  constexpr int64_t kBlock = 2048;
  alignas(kAlignment) std::array<float, kBlock> deviations;
  double mean = 0;
  double squares = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t length = std::min(kBlock, count - first);
    const float center = simd.sum(x + first, length) / static_cast<float>(length);
    simd.binary(BinaryOp::Sub, x + first, 1, &center, 0, deviations.data(), length);
    simd.binary(BinaryOp::Mul, deviations.data(), 1, deviations.data(), 1, deviations.data(), length);
    const double distance = center - mean;
    const double share = static_cast<double>(length) / static_cast<double>(first + length);
    mean += distance * share;
    squares += simd.sum(deviations.data(), length) + distance * distance * share * static_cast<double>(first);
  }
  return {mean, squares / static_cast<double>(count)};
}

Moments moments_of(const Microkernels& /*simd*/, const double* x, int64_t count) {
  const double mean = sum_in_double(x, count, std::identity()) / static_cast<double>(count);
  const double squares =
      sum_in_double(x, count, [mean](double value) { return (value - mean) * (value - mean); });
  return {mean, squares / static_cast<double>(count)};
}

template <typename T>
void standardize(const T* x, T mean, T factor, T bias, T* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) * factor + bias;
}

/// As `Microkernels::layer_norm`.
std::array<double, 2> layer_norm(const Microkernels& simd, const double* x, const double* scale,
                                 const double* bias, float epsilon, double* y, int64_t count) {
  const auto [mean, variance] = moments_of(simd, x, count);
  const double factor = 1 / std::sqrt(variance + epsilon);
  for (int64_t i = 0; i < count; ++i)
    y[i] = (x[i] - mean) * factor * scale[i] + (bias != nullptr ? bias[i] : 0);
  return {mean, factor};
}

std::array<float, 2> layer_norm(const Microkernels& simd, const float* x, const float* scale,
                                const float* bias, float epsilon, float* y, int64_t count) {
  return simd.layer_norm(x, scale, bias, epsilon, y, count);
}

void rms_norm(const Microkernels& simd, const float* x, const float* scale, float epsilon, float* y,
              int64_t count) {
  simd.binary(BinaryOp::Mul, x, 1, x, 1, y, count);
  const float factor = 1 / std::sqrt(simd.sum(y, count) / static_cast<float>(count) + epsilon);
  simd.binary(BinaryOp::Mul, x, 1, &factor, 0, y, count);
  simd.binary(BinaryOp::Mul, y, 1, scale, 1, y, count);
}

void rms_norm(const Microkernels& /*simd*/, const double* x, const double* scale, float epsilon, double* y,
              int64_t count) {
  const double squares = sum_in_double(x, count, [](double value) { return value * value; });
  const double factor = 1 / std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] * factor * scale[i];
}

/// LayerNormalization and RMSNormalization.
template <typename T>
class LayerNormKernel final : public Kernel {
 public:
  LayerNormKernel(const Node& node, const Microkernels& simd)
      : simd_(simd), is_centered_(node.is("LayerNormalization")) {}

  std::string name() const override { return is_centered_ ? "layer_norm" : "rms_norm"; }

  void prepare(KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const LayerNormParams params = layer_norm_params(context.node(), shape.rank());
    Plan plan{shape.element_count(0, params.axis), shape.element_count(params.axis, shape.rank()),
              params.epsilon};
    for (std::size_t i = 1; i < context.input_count(); ++i) {
      if (!context.has_input(i) || plan.size == 0) continue;
      const Shape& operand = context.input(i).shape();
      const std::size_t leading = operand.rank() - std::min(operand.rank(), shape.rank() - params.axis);
      const bool varies_by_row = operand.element_count(0, leading) != 1;
      if (!varies_by_row && operand.element_count() == plan.size) continue;
      Shape target = shape;
      for (std::size_t axis = 0; axis < params.axis && !varies_by_row; ++axis) target[axis] = 1;
      plan.expanded[i - 1] = {target, context.reserve_scratch<T>(target.element_count()),
                              varies_by_row ? plan.size : 0};
    }
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const Operand scale = operand(context, plan, 1);
    const Operand bias = operand(context, plan, 2);
    context.threads().for_ranges(plan.rows, 2 * plan.size, [&](int64_t begin, int64_t end) {
      const T* x = context.input(0).data<T>() + begin * plan.size;
      T* y = context.output().data<T>() + begin * plan.size;
      for (int64_t row = begin; row < end; ++row, x += plan.size, y += plan.size) {
        if (!is_centered_) {
          rms_norm(simd_, x, scale.row(row), plan.epsilon, y, plan.size);
          continue;
        }
        const std::array<T, 2> statistics =
            layer_norm(simd_, x, scale.row(row), bias.row(row), plan.epsilon, y, plan.size);
        for (std::size_t i = 1; i < context.output_count(); ++i) {
          if (context.has_output(i)) context.output(i).data<T>()[row] = statistics[i - 1];
        }
      }
    });
  }

 private:
  /// A scale or bias that is not simply one row is broadcast into the scratch.
  struct Expanded {
    Shape shape;
    std::size_t place;
    int64_t stride;
  };
  struct Plan {
    int64_t rows;
    int64_t size;
    float epsilon;
    std::array<std::optional<Expanded>, 2> expanded{};
  };
  struct Operand {
    const T* data;
    int64_t stride;

    const T* row(int64_t index) const { return data + index * stride; }
  };

  static Operand operand(const KernelContext& context, const Plan& plan, std::size_t input) {
    const std::optional<Expanded>& expanded = plan.expanded[input - 1];
    if (!expanded) return {context.optional_data<T>(input), 0};
    const Tensor& given = context.input(input);
    const Shape& shape = expanded->shape;
    Tensor copy = Tensor::view(context.scratch<T>(expanded->place), shape);
    StridedCopy(shape, {broadcast_strides(given.shape(), shape)}, {dense_strides(shape)})
        .run(given, copy, context.threads());
    return {copy.data<T>(), expanded->stride};
  }

  const Microkernels& simd_;
  bool is_centered_;
};

/// GroupNormalization and InstanceNormalization.
template <typename T>
class GroupNormKernel final : public Kernel {
 public:
  GroupNormKernel(const Node& /*node*/, const Microkernels& simd) : simd_(simd) {}

  std::string name() const override { return "group_norm"; }

  void run(const KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const GroupNormParams params = group_norm_params(context.node(), shape[1]);
    const int64_t groups = params.groups.value();
    const int64_t size = shape.element_count(1, shape.rank()) / groups;
    // A part is a run of elements with one scale and one bias.
    const int64_t parts = params.scales.value() / groups;
    const int64_t part_size = size / parts;
    const T* scale = context.input(1).data<T>();
    const T* bias = context.input(2).data<T>();
    context.threads().for_ranges(shape[0] * groups, 2 * size, [&](int64_t begin, int64_t end) {
      const T* x = context.input(0).data<T>() + begin * size;
      T* y = context.output().data<T>() + begin * size;
      for (int64_t group = begin; group < end; ++group) {
        const auto [mean, variance] = moments_of(simd_, x, size);
        const double factor = 1 / std::sqrt(variance + params.epsilon);
        const int64_t first = group % groups * parts;
        for (int64_t part = first; part < first + parts; ++part, x += part_size, y += part_size)
          standardize(x, static_cast<T>(mean), static_cast<T>(factor * scale[part]), bias[part], y,
                      part_size);
      }
    });
  }

 private:
  const Microkernels& simd_;
};

void run_batch_norm(const KernelContext& context) {
  const Shape& shape = context.input(0).shape();
  const int64_t channels = context.input(1).element_count();
  const int64_t size = shape.element_count() / shape[0] / channels;
  const float epsilon = batch_norm_params(context.node()).epsilon;
  const auto* x = context.input(0).data<float>();
  auto* y = context.output().data<float>();
  context.threads().for_ranges(shape[0] * channels, size, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const auto parameter = [&](std::size_t input) {
        return context.input(input).data<float>()[plane % channels];
      };
      standardize(x + plane * size, parameter(3), parameter(1) / std::sqrt(parameter(4) + epsilon),
                  parameter(2), y + plane * size, size);
    }
  });
}

/// Nodes that mix types are left to their expansion.
std::optional<std::string> check_one_type(const Node& node) {
  if (auto reason = input_types(data_types(kFloats))(node)) return reason;
  const DataType type = node.inputs[0]->type.dtype;
  const auto has_type = [&](const Edge* edge) { return edge == nullptr || edge->type.dtype == type; };
  if (std::ranges::all_of(node.inputs, has_type) && std::ranges::all_of(node.outputs, has_type) &&
      bit_width(statistics_type(node)) <= bit_width(type)) {
    return std::nullopt;
  }
  return fmt::format("{} is not implemented for this mix of types", node.op_type);
}

std::optional<std::string> check_batch_norm(const Node& node) {
  if (!batch_norm_params(node).is_plain())
    return "BatchNormalization has no kernel for training or for spatial=0";
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (auto reason = input_types({DataType::Float32}, input)(node)) return reason;
  }
  return std::nullopt;
}

template <template <typename> typename TypedKernel>
KernelFactory float_kernel(const Microkernels& simd) {
  return [&simd](KernelSetup& setup) {
    return dispatch(kFloats, setup.dtype(0), [&]<typename T>(T) -> std::unique_ptr<Kernel> {
      return std::make_unique<TypedKernel<T>>(setup.node(), simd);
    });
  };
}

}  // namespace

void add_normalization_kernels(KernelRegistry& registry, const Microkernels& simd) {
  add_channels_last_group_norm(registry, simd);
  add_loss_kernels(registry);
  add_softmax_kernels(registry, simd);
  registry.add("LayerNormalization", 17, float_kernel<LayerNormKernel>(simd), check_one_type);
  registry.add("RMSNormalization", 23, float_kernel<LayerNormKernel>(simd), check_one_type);
  registry.add("InstanceNormalization", 1, float_kernel<GroupNormKernel>(simd), check_one_type);
  registry.add("GroupNormalization", 18, float_kernel<GroupNormKernel>(simd), check_one_type);
  registry.add("BatchNormalization", 6, plain_kernel(run_batch_norm), check_batch_norm);
}

}  // namespace ferrule::detail::cpu
