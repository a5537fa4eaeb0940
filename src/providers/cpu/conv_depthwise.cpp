#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// Multiply-adds below which a task is not worth handing to another thread.
constexpr int64_t kMinTaskWork = 32 * 1024;

class DepthwiseConv final : public ConvMethod {
 public:
  DepthwiseConv(const Microkernels& simd, const Shape& weights)
      : simd_(simd), channels_(weights[0]), taps_(weights.element_count(2, weights.rank())) {}

  std::string name() const override { return "depthwise"; }
  int64_t packed_weight_size() const override { return channels_ * taps_; }
  void pack_weights(const float* weights, float* packed) const override {
    simd_.transpose(weights, taps_, packed, channels_, channels_, taps_);
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    const int64_t table_size = round_up(geometry.tap_rows(), kAlignment / sizeof(float*));
    const std::size_t tables =
        context.reserve_scratch<const float*>(table_size * static_cast<int64_t>(context.threads().count()));
    const int64_t rows_per_task =
        ceil_div(kMinTaskWork, checked_mul(geometry.width().output * channels_, taps_));
    return [=, this](const KernelContext& run, const ConvOperands& operands) {
      run.threads().for_each(ceil_div(geometry.output_rows(), rows_per_task), [&](int64_t task,
                                                                                  std::size_t thread) {
        const float** table = run.scratch<const float*>(tables) + static_cast<int64_t>(thread) * table_size;
        const int64_t last = std::min((task + 1) * rows_per_task, geometry.output_rows());
        for (int64_t row = task * rows_per_task; row < last; ++row)
          convolve_row(geometry, operands, row, table);
      });
    };
  }

 private:
  void convolve_row(const ImageGeometry& geometry, const ConvOperands& operands, int64_t row,
                    const float** inputs) const {
    const int64_t offset = row * geometry.width().output * channels_;
    geometry.find_input_rows(operands.x, row, inputs);
    DepthwiseRow arguments = depthwise_row(geometry, operands.packed_weights);
    arguments.inputs = inputs;
    arguments.y = operands.y + offset;
    arguments.epilogue = shifted(operands.epilogue, offset, 0);
    simd_.depthwise_row(arguments);
  }

  const Microkernels& simd_;
  int64_t channels_;
  int64_t taps_;
};

}  // namespace

DepthwiseRow depthwise_row(const ImageGeometry& geometry, const float* packed_weights) {
  const ImageAxis& width = geometry.width();
  return {.tap_rows = geometry.tap_rows(),
          .input_width = width.input,
          .weights = packed_weights,
          .kernel_width = width.kernel,
          .stride = width.stride,
          .dilation = width.dilation,
          .pad = width.pad_begin,
          .channels = geometry.output_channels,
          .output_width = width.output,
          .epilogue = {}};
}

std::unique_ptr<ConvMethod> make_depthwise_conv(const Microkernels& simd, const Shape& weights) {
  return std::make_unique<DepthwiseConv>(simd, weights);
}

}  // namespace ferrule::detail::cpu
