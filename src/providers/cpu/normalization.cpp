#include "ops/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/kernels.hpp"

namespace ferrule::detail::cpu {
namespace {

// An exponential costs about as much as moving this many elements.
constexpr int64_t kSoftmaxCost = 4;

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Microkernels& simd, bool logarithm) : simd_(simd), logarithm_(logarithm) {}

  void prepare(KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const SoftmaxParams params = softmax_params(context.node(), shape.rank());
    Plan plan{shape.element_count(0, params.first), shape.element_count(params.first, params.last),
              shape.element_count(params.last, shape.rank())};
    const auto threads = static_cast<int64_t>(context.threads().count());
    if (plan.inner > 1)
      plan.rows =
          context.reserve_scratch<float>(checked_mul(plan.size, std::min(plan.inner, kColumns) * threads));
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const auto* x = context.input(0).data<float>();
    auto* y = context.output().data<float>();
    if (plan.inner == 1) {
      return context.threads().for_ranges(
          plan.outer, plan.size * kSoftmaxCost, [&](int64_t begin, int64_t end) {
            for (int64_t row = begin; row < end; ++row)
              simd_.softmax(x + row * plan.size, y + row * plan.size, plan.size, logarithm_);
          });
    }
    const int64_t blocks = ceil_div(plan.inner, kColumns);
    context.threads().for_each(plan.outer * blocks, [&](int64_t task, std::size_t thread) {
      const int64_t column = task % blocks * kColumns;
      const int64_t columns = std::min(kColumns, plan.inner - column);
      const int64_t offset = task / blocks * plan.size * plan.inner + column;
      float* rows = context.scratch<float>(plan.rows) +
                    static_cast<int64_t>(thread) * plan.size * std::min(plan.inner, kColumns);
      simd_.transpose(x + offset, plan.inner, rows, plan.size, plan.size, columns);
      for (float* row = rows; row < rows + columns * plan.size; row += plan.size)
        simd_.softmax(row, row, plan.size, logarithm_);
      simd_.transpose(rows, plan.size, y + offset, plan.inner, columns, plan.size);
    });
  }

 private:
  // Along an inner axis, this many columns at a time are turned into rows.
  static constexpr int64_t kColumns = 64;

  struct Plan {
    int64_t outer;
    int64_t size;
    int64_t inner;
    std::size_t rows = 0;
  };

  const Microkernels& simd_;
  bool logarithm_;
};

class LayerNormKernel final : public Kernel {
 public:
  explicit LayerNormKernel(const Microkernels& simd) : simd_(simd) {}

  std::string name() const override { return "layer_norm"; }

  void prepare(KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const LayerNormParams params = layer_norm_params(context.node(), shape.rank());
    Plan plan{shape.element_count(0, params.axis), shape.element_count(params.axis, shape.rank()),
              params.epsilon};
    for (std::size_t i = 1; i < context.input_count(); ++i) {
      if (!context.has_input(i)) continue;
      const Shape& operand = context.input(i).shape();
      const std::size_t leading = operand.rank() - std::min(operand.rank(), shape.rank() - params.axis);
      if (operand.element_count(0, leading) == 1 && operand.element_count() == plan.size) continue;
      plan.expanded[i - 1] = context.reserve_scratch<float>(shape.element_count());
    }
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const auto* x = context.input(0).data<float>();
    auto* y = context.output().data<float>();
    const Operand scale = operand(context, plan, 1);
    const Operand bias = operand(context, plan, 2);
    context.threads().for_ranges(plan.rows, 2 * plan.size, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const std::array<float, 2> statistics =
            simd_.layer_norm(x + row * plan.size, scale.data + row * scale.stride,
                             bias.data + row * bias.stride, plan.epsilon, y + row * plan.size, plan.size);
        for (std::size_t i = 1; i < context.output_count(); ++i) {
          if (context.has_output(i)) context.output(i).data<float>()[row] = statistics[i - 1];
        }
      }
    });
  }

 private:
  struct Plan {
    int64_t rows;
    int64_t size;
    float epsilon;
    /// Places in the scratch for a scale or bias that is not simply one row.
    std::array<std::optional<std::size_t>, 2> expanded{};
  };
  struct Operand {
    const float* data;
    int64_t stride;
  };

  static Operand operand(const KernelContext& context, const Plan& plan, std::size_t input) {
    const std::optional<std::size_t>& place = plan.expanded[input - 1];
    if (!place) return {context.optional_data<float>(input), 0};
    expand(context.input(input).data<float>(), context.input(input).shape(), context.input(0).shape(),
           context.scratch<float>(*place));
    return {context.scratch<float>(*place), plan.size};
  }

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
      const float scale = parameter(1) / std::sqrt(parameter(4) + epsilon);
      const float bias = parameter(2);
      const float mean = parameter(3);
      for (int64_t i = plane * size; i < (plane + 1) * size; ++i) y[i] = (x[i] - mean) * scale + bias;
    }
  });
}

std::optional<std::string> check_layer_norm(const Node& node) {
  if (node.attributes.get_int("stash_type", 1) != static_cast<int64_t>(DataType::Float32)) {
    return "LayerNormalization is implemented only with a stash_type of float32";
  }
  return input_types({DataType::Float32})(node);
}

std::optional<std::string> check_batch_norm(const Node& node) {
  if (!batch_norm_params(node).is_inference)
    return "BatchNormalization is not implemented for training or with spatial=0";
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    if (auto reason = input_types({DataType::Float32}, input)(node)) return reason;
  }
  return std::nullopt;
}

}  // namespace

void add_normalization_kernels(KernelRegistry& registry, const Microkernels& simd) {
  for (const bool logarithm : {false, true}) {
    registry.add(
        logarithm ? "LogSoftmax" : "Softmax", 1,
        [&simd, logarithm](KernelSetup& /*setup*/) {
          return std::make_unique<SoftmaxKernel>(simd, logarithm);
        },
        input_types({DataType::Float32}));
  }
  registry.add(
      "LayerNormalization", 17,
      [&simd](KernelSetup& /*setup*/) { return std::make_unique<LayerNormKernel>(simd); }, check_layer_norm);
  registry.add("BatchNormalization", 7, plain_kernel(run_batch_norm), check_batch_norm);
}

}  // namespace ferrule::detail::cpu
