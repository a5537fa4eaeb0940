#include <limits>
#include <numeric>

#include "base/arithmetic.hpp"
#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

using Normalization = MicrokernelTest;

std::vector<double> exact_softmax(std::vector<double> x) {
  const double maximum = std::ranges::max(x);
  double total = 0;
  for (double& value : x) total += value = std::exp(value - maximum);
  for (double& value : x) value /= total;
  return x;
}

TEST_P(Normalization, ALongSumStaysAccurate) {
  const std::vector<float> tenths(3'000'001, 0.1F);
  EXPECT_NEAR(simd().sum(tenths.data(), std::ssize(tenths)), 300'000.1, 0.6);
}

TEST_P(Normalization, Softmax) {
  for (int64_t count = 1; count <= 6 * simd().lanes; ++count) {
    const std::span<float> x = floats(count);
    const std::span<float> y = floats(count);
    for (float& value : x) value = 5 * value - 300;
    const std::vector<double> wanted = exact_softmax({x.begin(), x.end()});
    simd().softmax(x.data(), y.data(), count, false);
    simd().softmax(x.data(), x.data(), count, true);
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_NEAR(y[i], wanted[i], 2e-6 * wanted[i]);
      ASSERT_NEAR(x[i], std::log(wanted[i]), 2e-6);
    }
    x[draw(0, count - 1)] = std::numeric_limits<float>::quiet_NaN();
    simd().softmax(x.data(), y.data(), count, false);
    ASSERT_TRUE(std::ranges::all_of(y, [](float value) { return std::isnan(value); }));
  }
}

TEST_P(Normalization, ARunningSoftmaxEqualsAWholeOne) {
  for (int64_t round = 0; round < 4 * (2 * simd().lanes + 1); ++round) {
    const int64_t columns = round / 4 + 1;
    const bool is_masked = round % 2 == 0;
    const float scale = round % 4 < 2 ? 3 : -3;
    // The result is the first block's first weight, so it must end as that key's probability.
    std::vector<float> result(simd().lanes);
    std::vector<double> masked;
    float maximum = 0;
    std::vector<float> sums(simd().lanes);
    for (int block = 0; block < 3; ++block) {
      const std::span<float> scores = floats(round_up(columns, simd().lanes));
      const std::span<float> mask = floats(columns);
      if (!is_masked) std::ranges::fill(mask, 0.0F);
      if (is_masked && block == 1) std::ranges::fill(mask, -std::numeric_limits<float>::infinity());
      for (int64_t i = 0; i < columns; ++i) masked.push_back(double{scores[i]} * scale + mask[i]);
      simd().softmax_block({scores.data(), 0, 1, columns, scale, is_masked ? mask.data() : nullptr, 0, 1,
                            block == 0, &maximum, sums.data(), result.data(), simd().lanes});
      if (block == 0) result[0] = scores[0];
    }
    const double wanted = exact_softmax(masked)[0];
    ASSERT_NEAR(result[0] / simd().sum(sums.data(), simd().lanes), wanted, 3e-6 * wanted);
  }
}

TEST_P(Normalization, LayerNormFarFromZero) {
  for (int64_t count = 8; count <= 8 + 6 * simd().lanes; ++count) {
    const std::span<float> x = floats(count);
    const std::span<float> scale = floats(count);
    const std::span<float> y = floats(count);
    const float* bias = count % 2 == 0 ? floats(count).data() : nullptr;
    for (float& value : x) value += 100;
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(count);
    double variance = 0;
    for (const float value : x) variance += (value - mean) * (value - mean) / static_cast<double>(count);
    const double factor = 1 / std::sqrt(variance + 0.01);

    const std::array<float, 2> statistics =
        simd().layer_norm(x.data(), scale.data(), bias, 0.01F, y.data(), count);
    ASSERT_NEAR(statistics[0], mean, 3e-5);
    ASSERT_NEAR(statistics[1], factor, 1e-5);
    for (int64_t i = 0; i < count; ++i)
      ASSERT_NEAR(y[i], (x[i] - mean) * factor * scale[i] + (bias != nullptr ? bias[i] : 0), 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, Normalization, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
