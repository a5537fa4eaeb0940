// IntegerLinear and IntegerConv: chooses a method, and tells it what becomes of the sums.
#include "providers/cpu/integer_layer.hpp"

#include "ops/conv.hpp"
#include "ops/integer_layers.hpp"
#include "ops/matmul.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/integer_method.hpp"
#include "providers/cpu/quantize.hpp"

namespace ferrule::detail::cpu {
namespace {

using Result = Requantization::Result;

IntegerWeights describe_weights(const Node& node, const Tensor& weights) {
  const Shape& shape = weights.shape();
  const std::uint8_t flip = weights.dtype() == DataType::UInt8 ? kSignFlip : 0;
  if (node.op_type == "IntegerLinear" && !gemm_params(node).transpose_b)
    return {bytes_of(weights), flip, 1, shape[1], shape[0], 1, 1, shape[1]};
  const int64_t taps = shape.element_count(2, shape.rank());
  return {bytes_of(weights), flip, node.attributes.get_int("group", 1), shape[0], shape[1], taps,
          shape[1] * taps,   taps};
}

/// Writes one value for each column, from an input that has that many, or one, or is omitted.
template <typename T>
void spread(const KernelContext& context, std::size_t input, T* values, int64_t columns) {
  const T* given = context.optional_data<T>(input);
  if (given != nullptr && context.input(input).element_count() > 1) {
    std::copy_n(given, columns, values);
  } else {
    std::fill_n(values, columns, given != nullptr ? *given : T{0});
  }
}

class IntegerLayerKernel final : public Kernel {
 public:
  IntegerLayerKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd), is_conv_(setup.node().op_type == "IntegerConv") {
    const Tensor values = setup.take_constant(1);
    IntegerWeights weights = describe_weights(setup.node(), values);
    columns_ = weights.columns;
    const Tensor zeros = setup.is_constant(kWeightZero) ? setup.take_constant(kWeightZero) : Tensor();
    for (int64_t column = 0; column < columns_; ++column) {
      const int zero = setup.is_constant(kWeightZero) ? bytes_of(zeros)[column % zeros.element_count()] : 0;
      weights.zeros.push_back(static_cast<std::int8_t>(zero ^ weights.flip));
    }
    zeros_ = weights.zeros;
    method_ = make_integer_depthwise(setup, simd, weights);
    name_ = method_ ? "conv.int8.depthwise" : is_conv_ ? "conv.int8" : "gemm.int8";
    if (!method_) method_ = make_integer_gemm(setup, simd, weights);

    const Attributes& attributes = setup.attributes();
    const std::optional<ByteGrid> grid = grid_attribute(attributes, "output_grid");
    result_.result = grid                                         ? Result::Bytes
                     : setup.node().input(kLayerScale) != nullptr ? Result::Floats
                                                                  : Result::Sums;
    result_.grid = grid.value_or(ByteGrid{});
    result_.inner_grid = grid_attribute(attributes, "inner_grid").value_or(result_.grid);
    step_ = attributes.get_float("inner_step", result_.grid.scale);
    result_.residual_grid = grid_attribute(attributes, "residual_grid").value_or(ByteGrid{});
    result_.stride = columns_;
    result_.row_factors = zeros_.data();
    name_ += epilogue_suffix(setup.node()) + (grid ? "+quantize" : "");
  }

  std::string name() const override { return name_; }

  void prepare(KernelContext& context) const override {
    Shape product = context.input(0).shape();
    ImageGeometry geometry{product.element_count() / product.back(), product.back(), columns_};
    product[product.rank() - 1] = columns_;
    if (is_conv_) {
      const Window window = conv_params(context.node(), context.input(1).shape()).window;
      geometry = ImageGeometry::of(context, window, columns_);
      product = geometry.output_shape(window.axes.size());
    }
    context.set_plan(Plan{method_->plan(context, geometry),
                          result_.result == Result::Floats ? FusedOutput(context, product) : FusedOutput(),
                          context.reserve_scratch<std::int32_t>(columns_),
                          context.reserve_scratch<float>(columns_),
                          context.reserve_scratch<float>(columns_)});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    auto* offsets = context.scratch<std::int32_t>(plan.offsets);
    auto* scales = context.scratch<float>(plan.scales);
    auto* biases = context.scratch<float>(plan.biases);
    spread(context, kIntegerBias, offsets, columns_);
    spread(context, kLayerScale, scales, columns_);
    spread(context, kBiasInput, biases, columns_);

    Requantization result = result_;
    result.offsets = offsets;
    result.scales = scales;
    result.biases = biases;
    result.y = context.output().bytes();
    if (result.result == Result::Floats) {
      result.y = plan.output.target(context);
      result.epilogue = plan.output.epilogue(context);
    } else if (result.result == Result::Bytes) {
      for (float* values : {scales, biases})
        simd_.binary(BinaryOp::Div, values, 1, &step_, 0, values, columns_);
      if (context.has_input(kResidualInput)) result.residual = bytes_of(context.input(kResidualInput));
    }
    const Tensor& x = context.input(0);
    const Tensor* zero = context.has_input(kInputZero) ? &context.input(kInputZero) : nullptr;
    plan.runner(context, {bytes_of(x), byte_grid(x.dtype(), 1, zero), offsets, result});
    plan.output.finish(context, simd_);
  }

 private:
  struct Plan {
    IntegerRunner runner;
    FusedOutput output;
    // Places in the scratch.
    std::size_t offsets;
    std::size_t scales;
    std::size_t biases;
  };

  const Microkernels& simd_;
  bool is_conv_;
  int64_t columns_ = 0;
  std::vector<std::int32_t> zeros_;
  std::unique_ptr<IntegerMethod> method_;
  std::string name_;
  /// Of the first rounding to bytes.
  float step_ = 1;
  /// What is the same in every run.
  Requantization result_;
};

}  // namespace

std::optional<ByteGrid> grid_attribute(const Attributes& attributes, std::string_view name) {
  const auto* values = attributes.find<Floats>(name);
  if (values == nullptr) return std::nullopt;
  return ByteGrid{values->at(0), values->at(1), values->at(2), values->at(3)};
}

void set_grid_attribute(Attributes& attributes, std::string_view name, const ByteGrid& grid) {
  attributes.set(name, Floats{grid.scale, grid.zero, grid.low, grid.high});
}

void add_integer_layer_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const KernelEntry entry{
      [&simd](KernelSetup& setup) { return std::make_unique<IntegerLayerKernel>(setup, simd); }};
  registry.add("IntegerConv", kFerruleDomain, 1, entry);
  registry.add("IntegerLinear", kFerruleDomain, 1, entry);
}

}  // namespace ferrule::detail::cpu
