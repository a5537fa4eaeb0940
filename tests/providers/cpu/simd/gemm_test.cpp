#include "providers/cpu/gemm.hpp"

#include "base/float16.hpp"
#include "providers/cpu/simd/fixture.hpp"

namespace ferrule::detail::cpu {
namespace {

class Gemm : public MicrokernelTest {
 protected:
  /// With odd strides. `taps` of 0 reads the rows directly, and any other number through a table.
  void check(int64_t rows, int64_t taps, int64_t piece, int64_t columns) {
    SCOPED_TRACE(testing::Message() << rows << " rows, " << taps << " taps of " << piece << ", " << columns
                                    << " columns");
    const int64_t depth = std::max<int64_t>(taps, 1) * piece;
    const int64_t a_stride = depth + draw(0, 3);
    const int64_t c_stride = columns + draw(0, 3);
    const std::span<float> a = floats((rows - 1) * a_stride + depth);
    const std::span<float> b = floats(depth * columns);
    const std::span<float> c = floats((rows - 1) * c_stride + columns);
    const std::vector<float> before(c.begin(), c.end());
    std::vector<const float*> table;
    for (int64_t i = 0; i < taps * rows; ++i)
      table.push_back(a.data() + i % rows * a_stride + i / rows * piece);

    const bool transposed = draw(0, 1) == 0;
    const StridedMatrix right{b.data(), depth, columns, transposed ? 1 : columns, transposed ? depth : 1};
    MatrixProduct product{
        .a = taps == 0 ? RowSource{a.data(), a_stride} : RowSource{nullptr, rows, table.data(), taps},
        .rows = rows,
        .b = pack(simd(), right, floats(packed_size(simd(), depth, columns)).data()),
        .c = c.data(),
        .c_stride = c_stride,
        .accumulate = draw(0, 4) == 0};
    if (!product.accumulate) product.epilogue = random_epilogue(columns, std::ssize(c));
    multiply(simd(), product);

    for (int64_t offset = 0; offset < std::ssize(c); ++offset) {
      const int64_t column = offset % c_stride;
      if (column >= columns) {
        ASSERT_EQ(c[offset], before[offset]) << "between the rows";
        continue;
      }
      double sum = product.accumulate ? before[offset] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += double{a[offset / c_stride * a_stride + k]} *
               b[k * right.depth_stride + column * right.column_stride];
      }
      ASSERT_NEAR(c[offset], finished(product.epilogue, sum, column, offset),
                  1e-6 + 1e-7 * static_cast<double>(depth));
    }
  }
};

TEST_P(Gemm, EveryPartialTile) {
  for (int64_t rows = 1; rows <= kTileRows + 1; ++rows) {
    for (int64_t columns = 1; columns <= simd().panel_width + 1; ++columns)
      check(rows, draw(0, 2), draw(0, 9), columns);
  }
}

TEST_P(Gemm, SumsThatSpanSeveralBlocks) {
  for (const auto& [taps, piece] : {std::pair{0, 2111}, {1, 2111}, {9, 250}, {2, 1100}})
    check(13, taps, piece, simd().panel_width + 3);
}

TEST_P(Gemm, PaddingIsSkippedOnlyWhereItIsAWholeTile) {
  constexpr int64_t kRows = 3 * kTileRows;
  const std::span<float> a = floats(1);
  const std::span<float> b = floats(2);
  const float zero = 0;
  for (int64_t row = 0; row < kRows; ++row) {
    std::vector<const float*> table(2 * kRows, &zero);
    table[kRows + row] = a.data();
    const std::span<float> c = floats(kRows);
    multiply(simd(), {.a = {.stride = kRows, .table = table.data(), .taps = 2, .zeros = &zero},
                      .rows = kRows,
                      .b = pack(simd(), {b.data(), 2, 1, 1, 1}, floats(packed_size(simd(), 2, 1)).data()),
                      .c = c.data(),
                      .c_stride = 1});
    for (int64_t i = 0; i < kRows; ++i) ASSERT_EQ(c[i], i == row ? a[0] * b[1] : 0);
  }
}

TEST_P(Gemm, Bfloat16Products) {
  const auto rounded = [](float value) { return double{BFloat16::from(value).to_float()}; };
  const int64_t width = simd().panel_width;
  for (int round = 0; round < 60; ++round) {
    const bool pairs_both = round % 2 == 0 && simd().gemm_pairs != nullptr;
    const int64_t rows = draw(1, round % 3 == 0 ? 80 : 8);
    const int64_t depth = draw(1, round % 5 == 0 ? 1200 : 70);
    const int64_t columns = draw(1, 2 * width);
    const int64_t half = ceil_div(depth, 2);
    const std::span<float> a = floats(rows * depth);
    const std::span<float> b = floats(depth * columns);
    const std::span<float> c = floats(rows * columns);
    const PackedMatrix packed = pack(simd(), {b.data(), depth, columns, columns, 1},
                                     floats(packed_size(simd(), depth, columns)).data());
    float* b_pairs = floats(packed_size(simd(), ceil_div(depth, 2), columns)).data();
    for (int64_t column = 0; column < columns; column += width)
      pair_rows(simd(), packed.data + column * depth, depth, b_pairs + column * half);
    float* a_pairs = floats(rows * half).data();
    for (int64_t row = 0; pairs_both && row < rows; ++row)
      simd().round_to_pairs(&a[row * depth], depth, a_pairs + row * half);
    const Epilogue epilogue = random_epilogue(columns, std::ssize(c));
    multiply(simd(), {.a = pairs_both ? RowSource{a_pairs, half} : RowSource{a.data(), depth},
                      .rows = rows,
                      .b = {b_pairs, pairs_both ? half : depth, columns},
                      .c = c.data(),
                      .c_stride = columns,
                      .epilogue = epilogue,
                      .operands = pairs_both ? Operands::Pairs : Operands::RightPairs,
                      .widened = floats(widening_size(simd())).data()});
    for (int64_t offset = 0; offset < std::ssize(c); ++offset) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const float left = a[offset / columns * depth + k];
        sum += (pairs_both ? rounded(left) : left) * rounded(b[k * columns + offset % columns]);
      }
      ASSERT_NEAR(c[offset], finished(epilogue, sum, offset % columns, offset),
                  1e-6 + 1e-7 * static_cast<double>(depth))
          << round;
    }
  }
}

TEST_P(Gemm, TasksCoverTheResultOnce) {
  for (int round = 0; round < 200; ++round) {
    const int64_t batch = draw(1, 3);
    const int64_t rows = draw(1, 700);
    const int64_t panels = draw(1, 12);
    const GemmTiling tiling(simd(), batch, rows, draw(0, 3000), panels * simd().panel_width,
                            Threads(draw(1, 9)));
    std::vector<int> visits(batch * rows * panels);
    for (int64_t index = 0; index < tiling.task_count(); ++index) {
      const GemmTiling::Task task = tiling.task(index);
      ASSERT_TRUE(task.rows > 0 && task.rows <= tiling.max_rows() && task.first_panel < task.last_panel);
      for (int64_t row = task.first_row; row < task.first_row + task.rows; ++row) {
        for (int64_t panel = task.first_panel; panel < task.last_panel; ++panel)
          ++visits[(task.item * rows + row) * panels + panel];
      }
    }
    ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
  }
}

INSTANTIATE_TEST_SUITE_P(Isa, Gemm, every_table(), isa_name);

}  // namespace
}  // namespace ferrule::detail::cpu
