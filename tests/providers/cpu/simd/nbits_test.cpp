#include "providers/cpu/nbits_matrix.hpp"
#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

using Format = BlockValues::Format;

class NBits : public MicrokernelTest {
 protected:
  /// `bytes` that end at an inaccessible page, if they are a multiple of four.
  void* memory(int64_t bytes) { return floats(ceil_div(bytes, 4)).data(); }

  static int field(const std::vector<std::uint8_t>& bytes, int64_t bit, int64_t bits) {
    return bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1);
  }

  /// With `filler` in every byte, or random ones for -1.
  std::vector<std::uint8_t> make_bytes(int64_t count, int filler = -1) {
    std::vector<std::uint8_t> bytes(count);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(filler < 0 ? draw(0, 255) : filler);
    return bytes;
  }

  BlockValues packed(const NBitsMatrix& b, const void* source, Format format) {
    void* values = memory(size_in_strips(simd(), b, b.blocks() * format_size(format)));
    for (int64_t strip = 0; strip < strip_count(simd(), b); ++strip)
      pack_block_values(simd(), b, source, strip, format, values);
    return {values, format};
  }

  /// Gives `b` its data, and returns its elements as [columns][depth]. The scales are powers of two.
  std::vector<double> fill(NBitsMatrix& b, int filler) {
    const std::vector<std::uint8_t> source = make_bytes(b.columns * b.column_words() * 4, filler);
    void* words = memory(size_in_strips(simd(), b, b.column_words() * 4));
    for (int64_t strip = 0; strip < strip_count(simd(), b); ++strip)
      pack_words(simd(), b, source.data(), strip, words);
    b.words = words;

    const std::vector<std::uint8_t> narrow = make_bytes(b.columns * b.packed_zero_point_bytes());
    const int64_t form = draw(0, 3);
    std::vector<float> scales;
    std::vector<float> zero_points;
    std::vector<double> elements;
    for (int64_t n = 0; n < b.columns; ++n) {
      for (int64_t block = 0; block < b.blocks(); ++block) {
        scales.push_back(draw(0, 1) == 0 ? 0x1p-12F : -0x1p-11F);
        const int64_t bit = n * b.packed_zero_point_bytes() * 8 + block * b.bits;
        zero_points.push_back(static_cast<float>(form == 3 ? b.middle() : field(narrow, bit, b.bits)));
      }
      for (int64_t k = 0; k < b.depth; ++k) {
        const int64_t block = n * b.blocks() + k / b.block_size;
        const double q = field(source, n * b.column_words() * 32 + k * b.bits, b.bits);
        elements.push_back((q - zero_points[block]) * scales[block]);
      }
    }
    b.scales = packed(b, scales.data(), draw(0, 1) == 0 ? Format::Float : Format::Half);
    if (form < 2) b.zero_points = packed(b, zero_points.data(), form == 0 ? Format::Float : Format::Half);
    if (form == 2) b.zero_points = packed(b, narrow.data(), Format::Byte);
    return elements;
  }

  void multiply_as_bytes(NBitsProduct product) {
    ByteRows& rounded = product.rounded_a = ByteRows::for_matrix(product.b);
    const int64_t groups = product.rows * rounded.group_count;
    rounded.bytes = static_cast<std::int8_t*>(memory(groups * rounded.group_size));
    rounded.groups = static_cast<ByteGroup*>(memory(groups * int64_t{sizeof(ByteGroup)}));
    simd().nbits->round_rows(product.a, product.rows, product.b, rounded);
    simd().nbits->multiply_bytes(product);
  }

  /// Every sum is a small integer times a power of two, and rounding to bytes loses nothing. So each method
  /// must be exact, up to the epilogue. With `filler`, all products have the largest magnitude and one sign.
  void check(int64_t rows, NBitsMatrix b, int filler = -1) {
    SCOPED_TRACE(testing::Message() << rows << "x" << b.depth << "x" << b.columns << ", " << b.bits
                                    << " bits in blocks of " << b.block_size);
    const std::vector<double> elements = fill(b, filler);
    const std::span<float> a = floats(rows * b.depth);
    for (int64_t i = 0; i < std::ssize(a); ++i) {
      const int64_t largest = i / b.depth % 2 == 0 ? 127 : -127;
      a[i] = static_cast<float>(filler >= 0 || i % b.depth % 16 == 0 ? largest : draw(-127, 127));
    }
    const std::span<float> c = floats(rows * b.columns);
    const bool is_plain = filler >= 0 || draw(0, 1) == 0;
    const NBitsProduct product{.a = a.data(),
                               .rows = rows,
                               .b = b,
                               .last_strip = strip_count(simd(), b),
                               .c = c.data(),
                               .epilogue = is_plain ? Epilogue{} : random_epilogue(b.columns, std::ssize(c))};
    const auto expect_result = [&](const char* method) {
      for (int64_t i = 0; i < std::ssize(c); ++i) {
        const int64_t n = i % b.columns;
        double sum = 0;
        for (int64_t k = 0; k < b.depth; ++k)
          sum += a[i / b.columns * b.depth + k] * elements[n * b.depth + k];
        ASSERT_NEAR(c[i], finished(product.epilogue, sum, n, i), is_plain ? 0 : 1e-3)
            << method << " at " << i;
        c[i] = NAN;
      }
    };
    multiply_dequantized(simd(), product, floats(dequantizing_size(simd())).data());
    expect_result("dequantized");
    if (rows <= kMaxDirectRows && b.depth % b.word_depth() == 0) {
      simd().nbits->multiply_floats(product);
      expect_result("floats");
    }
    if ((simd().isa == "portable" || simd().isa == "neon") && simd().nbits->multiply_bytes == nullptr) return;
    ASSERT_NE(simd().nbits->multiply_bytes, nullptr);
    multiply_as_bytes(product);
    expect_result("bytes");
  }
};

TEST_P(NBits, EveryTileIsExact) {
  for (const int64_t bits : {2, 4, 8}) {
    for (int64_t rows = 1; rows <= 2 * kTileRows + 1; ++rows) {
      for (const int64_t depth : {16 * draw(1, 18), draw(1, 290)})
        check(rows, {depth, draw(1, 5 * simd().lanes), bits, 16 << draw(0, 4)});
    }
  }
}

TEST_P(NBits, TheLargestProductsDoNotSaturate) {
  for (const int64_t bits : {2, 4, 8}) {
    for (const int filler : {0, 255}) {
      for (const int64_t block_size : {32, 256}) check(2, {256, 3, bits, block_size}, filler);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, NBits, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
