#include "providers/cpu/simd/attention.hpp"

#include <numeric>

#include "base/arithmetic.hpp"
#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

using Attention = MicrokernelTest;

TEST_P(Attention, BothProductsInPlace) {
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t rows = draw(1, 8);
    const int64_t keys = draw(1, 70);
    const int64_t depth = draw(1, 3 * simd().lanes);
    const int64_t width = draw(1, 10 * simd().lanes);
    const int64_t k_stride = depth + draw(0, 3);
    const int64_t v_stride = width + draw(0, 3);
    const int64_t score_stride = round_up(keys, simd().lanes);
    const int64_t result_width = round_up(width, simd().lanes);
    const float* q = floats(rows * depth).data();
    const float* k = floats((keys - 1) * k_stride + depth).data();
    const float* v = floats((keys - 1) * v_stride + width).data();
    float* scores = floats(rows * score_stride).data();
    float* results = floats(rows * result_width).data();
    const std::span<float> weights = floats(rows * score_stride);

    const auto weigh = [&] {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t key = 0; key < keys; ++key) {
          const double score =
              std::inner_product(q + row * depth, q + (row + 1) * depth, k + key * k_stride, 0.0);
          ASSERT_NEAR(scores[row * score_stride + key], score, 1e-5);
        }
      }
      std::ranges::copy(weights, scores);
    };
    simd().attend_in_place({q, rows, depth, k, k_stride, v, v_stride, keys, width, scores, score_stride,
                            weigh, results, result_width});
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        double sum = 0;
        for (int64_t key = 0; key < keys; ++key)
          sum += weights[row * score_stride + key] * v[key * v_stride + column];
        ASSERT_NEAR(results[row * result_width + column], sum, 1e-5);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, Attention, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
