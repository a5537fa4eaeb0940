#include "providers/cpu/plain_product.hpp"

#include <array>

namespace ferrule::detail::cpu {
namespace {

using std::int64_t;

// A square tile of these sums takes half of the baseline's vector registers.
constexpr int64_t kTileSize = 4;
// A panel this deep stays in the first-level cache.
constexpr int64_t kPanelDepth = 256;

/// A narrow piece of the right operand, copied so that it is contiguous and padded with zeros.
template <typename T>
struct Panel {
  Panel(const MatrixView<T>& b, int64_t panel_depth, int64_t panel_columns)
      : depth(panel_depth), columns(panel_columns) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t n = 0; n < kTileSize; ++n)
        rows[k][n] = n < columns ? b.data[k * b.row_stride + n * b.column_stride] : T{0};
    }
  }

  int64_t depth;
  int64_t columns;
  std::array<std::array<T, kTileSize>, kPanelDepth> rows;
};

template <typename T>
MatrixView<T> starting_at(MatrixView<T> matrix, int64_t row, int64_t column) {
  matrix.data += row * matrix.row_stride + column * matrix.column_stride;
  return matrix;
}

template <int64_t kRows, typename T>
void add_tile(const MatrixView<T>& a, const Panel<T>& panel, T* c, int64_t c_stride) {
  std::array<std::array<T, kTileSize>, kRows> sums{};
  for (int64_t k = 0; k < panel.depth; ++k) {
    for (int64_t r = 0; r < kRows; ++r) {
      const T element = a.data[r * a.row_stride + k * a.column_stride];
      for (int64_t n = 0; n < kTileSize; ++n) sums[r][n] += element * panel.rows[k][n];
    }
  }
  for (int64_t r = 0; r < kRows; ++r) {
    for (int64_t n = 0; n < panel.columns; ++n) c[r * c_stride + n] += sums[r][n];
  }
}

}  // namespace

template <typename T>
void PlainProduct<T>::compute_block(int64_t block) const {
  const int64_t column_blocks = ceil_div(columns, kBlockSize);
  const int64_t top = block / column_blocks * kBlockSize;
  const int64_t left = block % column_blocks * kBlockSize;
  const int64_t bottom = std::min(top + kBlockSize, rows);
  const int64_t right = std::min(left + kBlockSize, columns);
  for (int64_t row = top; row < bottom; ++row) std::fill_n(c + row * c_stride + left, right - left, T{0});
  for (int64_t k = 0; k < depth; k += kPanelDepth) {
    for (int64_t column = left; column < right; column += kTileSize) {
      const Panel<T> panel(starting_at(b, k, column), std::min(kPanelDepth, depth - k),
                           std::min(kTileSize, right - column));
      int64_t row = top;
      for (; row + kTileSize <= bottom; row += kTileSize)
        add_tile<kTileSize>(starting_at(a, row, k), panel, c + row * c_stride + column, c_stride);
      for (; row < bottom; ++row)
        add_tile<1>(starting_at(a, row, k), panel, c + row * c_stride + column, c_stride);
    }
  }
}

template struct PlainProduct<double>;
template struct PlainProduct<std::uint32_t>;
template struct PlainProduct<std::uint64_t>;

}  // namespace ferrule::detail::cpu
