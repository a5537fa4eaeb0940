#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

void transpose_elements(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
                        int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      // Weights in a file lie at any alignment, and Clang would infer one from a typed pointer.
      const void* element = x + row * x_stride + column;
      std::memcpy(y + column * y_stride + row, element, sizeof(float));
    }
  }
}

#if HWY_TARGET == HWY_SCALAR
constexpr auto transpose = transpose_elements;
#else
/// Four by four elements.
HWY_INLINE void transpose_square(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  const hn::Full128<float> quad;
  const auto row0 = hn::LoadU(quad, x);
  const auto row1 = hn::LoadU(quad, x + x_stride);
  const auto row2 = hn::LoadU(quad, x + 2 * x_stride);
  const auto row3 = hn::LoadU(quad, x + 3 * x_stride);
  const auto even_low = hn::InterleaveLower(quad, row0, row2);
  const auto even_high = hn::InterleaveUpper(quad, row0, row2);
  const auto odd_low = hn::InterleaveLower(quad, row1, row3);
  const auto odd_high = hn::InterleaveUpper(quad, row1, row3);
  hn::StoreU(hn::InterleaveLower(quad, even_low, odd_low), quad, y);
  hn::StoreU(hn::InterleaveUpper(quad, even_low, odd_low), quad, y + y_stride);
  hn::StoreU(hn::InterleaveLower(quad, even_high, odd_high), quad, y + 2 * y_stride);
  hn::StoreU(hn::InterleaveUpper(quad, even_high, odd_high), quad, y + 3 * y_stride);
}

/// Three planes into pixels, as every colour image needs.
void interleave_three(const float* x, int64_t x_stride, float* y, int64_t columns) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) {
    hn::StoreInterleaved3(load(x + column), load(x + x_stride + column), load(x + 2 * x_stride + column),
                          kTag, y + 3 * column);
  }
  transpose_elements(x + column, x_stride, y + 3 * column, 3, 3, columns - column);
}

void transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns) {
  if (rows == 3 && y_stride == 3) return interleave_three(x, x_stride, y, columns);
  // A band of 16 rows fills whole cache lines of the result.
  constexpr int64_t kBand = 16;
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t band = 0; band < whole_rows; band += kBand) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      for (int64_t row = band; row < std::min(band + kBand, whole_rows); row += 4) {
        transpose_square(x + row * x_stride + column, x_stride, y + column * y_stride + row, y_stride);
      }
    }
  }
  transpose_elements(x + whole_columns, x_stride, y + whole_columns * y_stride, y_stride, whole_rows,
                     columns - whole_columns);
  transpose_elements(x + whole_rows * x_stride, x_stride, y + whole_rows, y_stride, rows - whole_rows,
                     columns);
}
#endif

}  // namespace

void add_transpose(Microkernels& table) { table.transpose = transpose; }

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
