#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// Multiply-adds below which a task is not worth handing to another thread.
constexpr double kMinTaskWork = 32 * 1024;
constexpr int64_t kTasksPerThread = 2;
// Channels are cut into slices whose rows stay in the first-level cache for all the windows on them.
constexpr int64_t kWindowFloats = 6 * 1024;
constexpr int64_t kMinSliceChannels = 64;
// A larger image comes from beyond the second-level cache, and is read faster in order.
constexpr int64_t kMaxSlicedImage = 384 * 1024;

int64_t count_slices(const ImageGeometry& geometry) {
  const int64_t channels = geometry.input_channels;
  if (geometry.tap_rows() == 1 || geometry.input_pixels() * channels > kMaxSlicedImage) return 1;
  const int64_t window_pixels = checked_mul(geometry.tap_rows() + 1, geometry.width().input + 1);
  return ceil_div(channels, std::max(kWindowFloats / window_pixels, kMinSliceChannels));
}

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
    const auto threads = static_cast<int64_t>(context.threads().count());
    const int64_t table_size = round_up(geometry.tap_rows(), kAlignment / sizeof(float*));
    const std::size_t tables = context.reserve_scratch<const float*>(table_size * threads);
    const int64_t rows = geometry.output_rows();
    const int64_t slices = count_slices(geometry);
    const double work =
        static_cast<double>(rows * geometry.width().output * channels_) * static_cast<double>(taps_);
    const auto tasks = static_cast<int64_t>(
        std::clamp(work / kMinTaskWork, 1.0, static_cast<double>(threads * kTasksPerThread)));
    const int64_t bands = threads == 1 ? geometry.batch : std::min(std::max(tasks, geometry.batch), rows);
    return [=, this](const KernelContext& run, const ConvOperands& operands) {
      run.threads().for_each(bands, [&](int64_t band, std::size_t thread) {
        const float** table = run.scratch<const float*>(tables) + static_cast<int64_t>(thread) * table_size;
        const int64_t vectors = ceil_div(channels_, simd_.lanes);
        const auto start_of = [&](int64_t slice) {
          return std::min(vectors * slice / slices * simd_.lanes, channels_);
        };
        for (int64_t slice = 0; slice < slices; ++slice) {
          convolve(geometry, operands, {rows * band / bands, rows * (band + 1) / bands},
                   {start_of(slice), start_of(slice + 1)}, table);
        }
      });
    };
  }

 private:
  struct Range {
    int64_t first;
    int64_t last;
  };

  void convolve(const ImageGeometry& geometry, const ConvOperands& operands, Range rows, Range channels,
                const float** inputs) const {
    DepthwiseRow arguments = depthwise_row(geometry, operands.packed_weights + channels.first);
    arguments.inputs = inputs;
    arguments.channels = channels.last - channels.first;
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const int64_t offset = row * geometry.width().output * channels_ + channels.first;
      geometry.find_input_rows(operands.x + channels.first, row, inputs);
      arguments.y = operands.y + offset;
      arguments.epilogue = shifted(operands.epilogue, offset, channels.first);
      simd_.depthwise_row(arguments);
    }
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
