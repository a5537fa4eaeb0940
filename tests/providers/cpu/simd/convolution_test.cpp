#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

using Convolution = MicrokernelTest;

double depthwise_sum(const DepthwiseRow& row, int64_t pixel, int64_t channel) {
  double sum = 0;
  for (int64_t tap = 0; tap < row.tap_rows * row.kernel_width; ++tap) {
    const float* input = row.inputs[tap / row.kernel_width];
    const int64_t position = pixel * row.stride + tap % row.kernel_width * row.dilation - row.pad;
    if (input == nullptr || position < 0 || position >= row.input_width) continue;
    sum += double{input[position * row.channels + channel]} * row.weights[tap * row.channels + channel];
  }
  return sum;
}

TEST_P(Convolution, DepthwiseRows) {
  for (int round = 0; round < 400; ++round) {
    DepthwiseRow row{.tap_rows = draw(1, 3),
                     .input_width = draw(1, 24),
                     .kernel_width = draw(1, 7),
                     .stride = draw(1, 3),
                     .dilation = round % 5 == 0 ? 2 : 1,
                     .pad = draw(0, 3),
                     .channels = draw(1, 3 * simd().lanes),
                     .output_width = draw(1, 19),
                     .epilogue = {}};
    std::vector<const float*> inputs(row.tap_rows);
    for (const float*& input : inputs)
      input = draw(0, 3) == 0 ? nullptr : floats(row.input_width * row.channels).data();
    const std::span<float> y = floats(row.output_width * row.channels);
    row.inputs = inputs.data();
    row.weights = floats(row.tap_rows * row.kernel_width * row.channels).data();
    row.y = y.data();
    row.epilogue = random_epilogue(row.channels, std::ssize(y));
    simd().depthwise_row(row);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t channel = i % row.channels;
      ASSERT_NEAR(y[i], finished(row.epilogue, depthwise_sum(row, i / row.channels, channel), channel, i),
                  3e-6);
    }
  }
}

// The transform of the filter that copies its centre, (0, 1, 0), at the points 0, 1, -1, 2, -2 and infinity.
const std::vector<float> kCentre2 = {0, 0.5F, -0.5F, 0};
const std::vector<float> kCentre4 = {0, -1.0F / 6, 1.0F / 6, 1.0F / 12, -1.0F / 12, 0};

TEST_P(Convolution, WinogradTransformsUndoEachOther) {
  for (int round = 0; round < 100; ++round) {
    const std::vector<float>& centre = round % 2 == 0 ? kCentre2 : kCentre4;
    const int64_t side = std::ssize(centre);
    const int64_t channels = draw(1, 2 * simd().lanes + 1);
    const int64_t stride = channels + draw(0, 3);
    std::vector<const float*> pixels(side * side);
    for (const float*& pixel : pixels) pixel = floats(channels).data();
    const std::span<float> products = floats((side * side - 1) * stride + channels);
    simd().winograd_input({side - 2, pixels.data(), channels, products.data(), stride});
    for (int64_t i = 0; i < std::ssize(products); ++i)
      products[i] *= centre[i / stride / side] * centre[i / stride % side];

    const int64_t rows = draw(1, side - 2);
    const int64_t columns = draw(1, side - 2);
    const std::span<float> y = floats((rows * columns - 1) * stride + channels);
    const std::vector<float> before(y.begin(), y.end());
    const Epilogue epilogue = random_epilogue(channels, std::ssize(y));
    simd().winograd_output({side - 2, products.data(), stride, channels, y.data(), rows, columns,
                            columns * stride, stride, epilogue});
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t channel = i % stride;
      const float* pixel = pixels[(i / stride / columns + 1) * side + i / stride % columns + 1];
      ASSERT_NEAR(y[i], channel < channels ? finished(epilogue, pixel[channel], channel, i) : before[i],
                  1e-5);
    }
  }
}

TEST_P(Convolution, MixedRows) {
  for (int64_t channels = 1; channels <= 2 * simd().lanes + 1; ++channels) {
    const int64_t rows = draw(1, kMaxMixedRows);
    const std::span<float> factors = floats(rows * kMaxMixedRows);
    std::array<const float*, kMaxMixedRows> inputs{};
    for (const float*& input : inputs) input = floats(channels).data();
    const std::span<float> y = floats(rows * channels);
    const Epilogue epilogue = random_epilogue(channels, std::ssize(y));
    simd().mix_rows({factors.data(), inputs.data(), channels, y.data(), rows, channels, epilogue});
    for (int64_t offset = 0; offset < std::ssize(y); ++offset) {
      double sum = 0;
      for (int64_t i = 0; i < kMaxMixedRows; ++i)
        sum += double{factors[offset / channels * kMaxMixedRows + i]} * inputs[i][offset % channels];
      ASSERT_NEAR(y[offset], finished(epilogue, sum, offset % channels, offset), 1e-6);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, Convolution, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
