#include "providers/cpu/simd/tiles.hpp"

#include <bit>

#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

class Tiles : public MicrokernelTest {
 protected:
  /// Its operands are no larger than the kernels may read.
  TileProduct random_product(FunctionRef<void(const TileSums&)> finish) {
    TileProduct product{.rows = draw(1, 70), .depth = draw(0, 3) * kTileSide, .finish = finish};
    product.a_stride = draw(1, 60);
    product.columns = draw(1, 200);
    product.last_panel = ceil_div(product.columns, simd().panel_width);
    a = floats((round_up(product.rows, kTileSide) - 1) * product.a_stride + product.depth);
    b = floats(product.last_panel * product.depth * simd().panel_width);
    product.a = a.data();
    product.b = b.data();
    return product;
  }

  /// Adds up `of_words(left, right)` for one element of the result.
  template <typename OfWords>
  static double sum_at(const TileProduct& product, int64_t offset, const OfWords& of_words) {
    const int64_t width = simd().panel_width;
    const int64_t column = offset % product.columns;
    double sum = 0;
    for (int64_t k = 0; k < product.depth; ++k) {
      sum +=
          of_words(std::bit_cast<std::uint32_t>(product.a[offset / product.columns * product.a_stride + k]),
                   std::bit_cast<std::uint32_t>(
                       product.b[(column / width * product.depth + k) * width + column % width]));
    }
    return sum;
  }

  std::span<float> a;
  std::span<float> b;
};

TEST_P(Tiles, ProductsOfBytesAreExact) {
  for (int round = 0; round < 40; ++round) {
    std::vector<std::int32_t> c;
    int64_t columns = 0;
    const auto keep = [&](const TileSums& sums) {
      for (int64_t i = 0; i < sums.rows * sums.columns; ++i) {
        c.at((sums.first_row + i / sums.columns) * columns + sums.first_column + i % sums.columns) +=
            std::bit_cast<std::int32_t>(sums.data[i / sums.columns * simd().panel_width + i % sums.columns]);
      }
    };
    const TileProduct product = random_product(keep);
    columns = product.columns;
    c.resize(product.rows * columns);
    simd().tiles->multiply_quads(product);
    for (int64_t offset = 0; offset < std::ssize(c); ++offset) {
      ASSERT_EQ(c[offset], sum_at(product, offset, [](std::uint32_t left, std::uint32_t right) {
                  int sum = 0;
                  for (unsigned shift = 0; shift < 32; shift += 8)
                    sum +=
                        static_cast<std::uint8_t>(left >> shift) * static_cast<std::int8_t>(right >> shift);
                  return sum;
                }));
    }
  }
}

TEST_P(Tiles, ProductsOfPairsPassThroughTheEpilogue) {
  for (int round = 0; round < 40; ++round) {
    std::span<float> c;
    int64_t columns = 0;
    Epilogue epilogue;
    const auto store = [&](const TileSums& sums) {
      simd().tiles->store_sums(sums, epilogue, c.data(), columns);
    };
    const TileProduct product = random_product(store);
    for (const std::span<float> words : {a, b})
      simd().round_to_pairs(floats(2 * std::ssize(words)).data(), 2 * std::ssize(words), words.data());
    columns = product.columns;
    c = floats(product.rows * columns);
    epilogue = random_epilogue(columns, std::ssize(c));
    simd().tiles->multiply_pairs(product);
    for (int64_t offset = 0; offset < std::ssize(c); ++offset) {
      const double sum = sum_at(product, offset, [](std::uint32_t left, std::uint32_t right) {
        return std::bit_cast<float>(left << 16U) * std::bit_cast<float>(right << 16U) +
               std::bit_cast<float>(left & 0xFFFF0000U) * std::bit_cast<float>(right & 0xFFFF0000U);
      });
      ASSERT_NEAR(c[offset], finished(epilogue, sum, offset % columns, offset), 1e-5);
    }
  }
}

std::vector<const Microkernels*> tables_with_tiles() {
  const Microkernels& best = select_microkernels("best");
  if (best.tiles == nullptr) return {};
  return {&best};
}

INSTANTIATE_TEST_SUITE_P(Isa, Tiles, testing::ValuesIn(tables_with_tiles()), isa_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Tiles);

}  // namespace
}  // namespace ferrule::detail::cpu
