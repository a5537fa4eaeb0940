// A depthwise convolution has no depth for a dot product of bytes, so it runs on the float32 kernel, which is
// exact for such small whole numbers.
#include <bit>

#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/integer_method.hpp"

namespace ferrule::detail::cpu {
namespace {

// Sums start from `kAnchor`, so that their bits are the int32 sums with an offset. That holds for so many
// products of at most 255 * 255.
constexpr int64_t kMaxTaps = 64;
// Sums that are read again from the first-level cache.
constexpr int64_t kBlockSums = 4 * 1024;
// Multiply-adds below which a band is not worth handing to another thread.
constexpr int64_t kMinBandWork = 64 * 1024;

class IntegerDepthwise final : public IntegerMethod {
 public:
  IntegerDepthwise(KernelSetup& setup, const Microkernels& simd, const IntegerWeights& weights)
      : simd_(simd), anchors_(weights.zeros.size(), kAnchor) {
    weights_ = setup.pack<float>(weights.taps * weights.columns, [&](float* packed) {
      for (int64_t tap = 0; tap < weights.taps; ++tap) {
        for (int64_t channel = 0; channel < weights.columns; ++channel)
          *packed++ = static_cast<float>(weights.at(channel, 0, tap) -
                                         weights.zeros[static_cast<std::size_t>(channel)]);
      }
    });
  }

  IntegerRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    const int64_t channels = geometry.input_channels;
    // For each thread, a row of sums in the scratch.
    std::vector<std::size_t> places(context.threads().count());
    for (std::size_t& place : places)
      place = context.reserve_scratch<float>(geometry.width().output * channels);
    const int64_t rows = geometry.output_rows();
    const int64_t work =
        context.output().element_count() / kMinBandWork * geometry.tap_rows() * geometry.width().kernel;
    const int64_t bands = std::clamp<int64_t>(work, 1, std::min(rows, std::ssize(places)));
    return [=, this](const KernelContext& run, const IntegerOperands& operands) {
      for (int64_t n = 0; n < channels; ++n)
        operands.offsets[n] = wrapped(int64_t{operands.offsets[n]} - std::bit_cast<std::int32_t>(kAnchor));
      run.threads().for_each(bands, [&](int64_t band, std::size_t thread) {
        convolve(run.scratch<float>(places[thread]), geometry, operands, rows * band / bands,
                 rows * (band + 1) / bands);
      });
    };
  }

 private:
  void convolve(float* sums, const ImageGeometry& geometry, const IntegerOperands& operands,
                int64_t first_row, int64_t last_row) const {
    std::array<const std::uint8_t*, kMaxTaps> inputs{};
    DepthwiseRow arguments = depthwise_row(geometry, weights_.get());
    arguments.y = sums;
    arguments.epilogue.bias = anchors_.data();
    for (int64_t row = first_row; row < last_row; ++row) {
      geometry.find_input_rows(operands.x, row, inputs.data());
      simd_.quantized->depthwise_row(arguments, inputs.data(), operands.grid);
      finish_row(reinterpret_cast<const std::int32_t*>(sums), row * arguments.output_width,
                 arguments.output_width, operands.result);
    }
  }

  void finish_row(const std::int32_t* sums, int64_t first_pixel, int64_t pixels,
                  const Requantization& result) const {
    const int64_t channels = result.stride;
    const int64_t step = std::max<int64_t>(kBlockSums / channels, 8);
    for (int64_t pixel = 0; pixel < pixels; pixel += step) {
      Requantization block = result.at(first_pixel + pixel, 0);
      block.sums = sums + pixel * channels;
      block.sum_stride = block.columns = channels;
      block.rows = std::min(step, pixels - pixel);
      simd_.quantized->requantize(block);
    }
  }

  const Microkernels& simd_;
  /// [taps][channels], less the zero points.
  std::shared_ptr<const float> weights_;
  std::vector<float> anchors_;
};

}  // namespace

std::unique_ptr<IntegerMethod> make_integer_depthwise(KernelSetup& setup, const Microkernels& simd,
                                                      const IntegerWeights& weights) {
  constexpr std::size_t kMaxWeightRank = 4;
  const bool applies = weights.groups > 1 && weights.groups == weights.columns && weights.channels == 1 &&
                       weights.taps <= kMaxTaps &&
                       setup.node().inputs[1]->weight->shape.rank() <= kMaxWeightRank;
  return applies ? std::make_unique<IntegerDepthwise>(setup, simd, weights) : nullptr;
}

}  // namespace ferrule::detail::cpu
