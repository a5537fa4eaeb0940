#include "providers/cpu/simd/quantized.hpp"

#include <climits>
#include <cstring>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/float16.hpp"
#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

class Quantized : public MicrokernelTest {
 protected:
  static const QuantizedKernels& kernels() { return *simd().quantized; }

  /// They end at an inaccessible page.
  std::span<std::uint8_t> bytes(int64_t count) {
    const std::span<float> words = floats(ceil_div(count, 4));
    const std::span values(reinterpret_cast<std::uint8_t*>(words.data() + words.size()) - count,
                           static_cast<std::size_t>(count));
    for (std::uint8_t& value : values) value = static_cast<std::uint8_t>(draw(0, 255));
    return values;
  }

  ByteGrid random_grid() {
    const float low = draw(0, 1) == 0 ? 0 : -128;
    return {1.0F / static_cast<float>(draw(3, 300)), low + static_cast<float>(draw(0, 255)), low, low + 255};
  }

  static float value_of(std::uint8_t byte, bool is_signed) {
    return static_cast<float>(is_signed ? int{static_cast<std::int8_t>(byte)} : int{byte});
  }
};

TEST_P(Quantized, BytesAreRoundedAndReadBack) {
  for (int64_t count = 0; count < 70; ++count) {
    const ByteGrid grid = random_grid();
    const std::span<float> x = floats(count);
    if (count > 3) std::ranges::copy(std::array{NAN, INFINITY, 2.5F * grid.scale}, x.begin());
    const std::span<std::uint8_t> q = bytes(count);
    const std::span<float> y = floats(count);
    kernels().quantize(x.data(), grid, q.data(), count);
    kernels().dequantize(q.data(), grid, y.data(), count);
    Extent extent;
    for (int64_t i = 0; i < count; ++i) {
      const float wanted =
          std::isnan(x[i]) ? grid.low
                           : std::clamp(std::nearbyint(x[i] / grid.scale) + grid.zero, grid.low, grid.high);
      ASSERT_EQ(value_of(q[i], grid.is_signed()), wanted);
      ASSERT_EQ(y[i], (wanted - grid.zero) * grid.scale);
      extent = {std::fmax(extent.below, -x[i]), std::fmax(extent.above, x[i])};
    }
    EXPECT_EQ(kernels().extent(x.data(), count).below, extent.below);
    EXPECT_EQ(kernels().extent(x.data(), count).above, extent.above);
  }
}

TEST_P(Quantized, ProductsDoNotSaturate) {
  const int64_t width = simd().panel_width;
  for (int round = 0; round < 60; ++round) {
    const WordProducts products =
        round % 3 == 0 ? kernels().pairs : kernels().quads.value_or(kernels().pairs);
    const int64_t word_depth = products.word_depth;
    const int64_t rows = draw(1, 20);
    const int64_t words = draw(1, 40);
    const int64_t depth = words * word_depth;
    const int64_t columns = draw(1, width / simd().lanes) * simd().lanes;
    const std::span<std::uint8_t> a = bytes(rows * depth);
    const std::span<std::uint8_t> b = bytes(depth * width);
    if (round % 4 == 0) {
      std::ranges::fill(a, products.is_left_signed ? 128 : 255);
      std::ranges::fill(b, 128);
    }
    for (int64_t i = 1; i < depth * width; i += 2) {
      if (std::abs(value_of(b[i - 1], true) + value_of(b[i], true)) >
          static_cast<float>(products.max_pair_sum.value_or(INT_MAX)))
        b[i] = 0;
    }
    float* left = floats(rows * words).data();
    products.to_words(a.data(), rows * depth, 0, left);
    const std::vector<std::int16_t> wide(reinterpret_cast<std::int8_t*>(b.data()),
                                         reinterpret_cast<std::int8_t*>(b.data() + b.size()));
    const std::span<float> right = floats(words * width);
    std::memcpy(right.data(), word_depth == 2 ? static_cast<const void*>(wide.data()) : b.data(),
                right.size_bytes());
    const std::span<float> c = floats(rows * columns);
    products.gemm_words({.a = {left, words},
                         .rows = rows,
                         .depth = words,
                         .b = right.data(),
                         .columns = columns,
                         .c = c.data(),
                         .c_stride = columns,
                         .epilogue = {}});
    for (int64_t offset = 0; offset < rows * columns; ++offset) {
      std::int32_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += static_cast<int>(value_of(a[offset / columns * depth + k], products.is_left_signed)) *
               wide[(k / word_depth * width + offset % columns) * word_depth + k % word_depth];
      }
      ASSERT_EQ(std::bit_cast<std::int32_t>(c[offset]), sum) << round;
    }
  }
}

TEST_P(Quantized, SumsBecomeBytesWithAResidual) {
  for (int64_t columns = 1; columns < 40; ++columns) {
    constexpr int64_t kRows = 3;
    std::vector<std::int32_t> numbers(kRows * columns + columns + kRows);
    for (std::int32_t& number : numbers) number = static_cast<std::int32_t>(draw(-40, 40));
    // With these, every step is exact.
    const std::vector<float> scales(columns, 0.25F);
    const std::span<std::uint8_t> y = bytes(kRows * columns);
    const Requantization block{.sums = numbers.data(),
                               .sum_stride = columns,
                               .rows = kRows,
                               .columns = columns,
                               .offsets = numbers.data() + 1,
                               .row_sums = numbers.data() + 2,
                               .row_factors = numbers.data() + 3,
                               .scales = scales.data(),
                               .biases = scales.data(),
                               .result = Requantization::Result::Bytes,
                               .y = y.data(),
                               .stride = columns,
                               .grid = {2, 101, 90, 200},
                               .residual = bytes(kRows * columns).data(),
                               .residual_grid = {0.5F, -3, -128, 127},
                               .inner_grid = {1, 7, -128, 127}};
    kernels().requantize(block);
    for (int64_t i = 0; i < kRows * columns; ++i) {
      const int64_t column = i % columns;
      const int sum =
          block.sums[i] + block.offsets[column] - block.row_sums[i / columns] * block.row_factors[column];
      const double inner = std::clamp(std::nearbyint((sum + 1) / 4.0), -135.0, 120.0);
      const double total = inner + (value_of(block.residual[i], true) + 3) / 2;
      ASSERT_EQ(y[i], std::clamp(std::nearbyint(total / 2) + 101, 90.0, 200.0));
    }
  }
}

TEST_P(Quantized, EveryFloat16IsWidened) {
  std::vector<std::uint16_t> halves(1U << 16U);
  std::iota(halves.begin(), halves.end(), 0);
  const std::span<float> y = floats(std::ssize(halves));
  simd().widen_halves(halves.data(), y.data(), std::ssize(halves));
  for (const std::uint16_t bits : halves) {
    const float wanted = Float16{bits}.to_float();
    ASSERT_TRUE(y[bits] == wanted || (std::isnan(wanted) && std::isnan(y[bits]))) << bits;
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, Quantized, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
