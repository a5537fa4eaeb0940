// The micro-kernels for matrices whose elements have 2, 4 or 8 bits, with a scale for each block of a column.
#pragma once

#include <algorithm>

#include "base/arithmetic.hpp"
#include "providers/cpu/simd/arguments.hpp"

namespace ferrule::detail::cpu {

/// One number for each block of each column, as [strips][blocks][strip_width].
struct BlockValues {
  enum class Format : std::uint8_t { Float, Half, Byte };

  const void* data = nullptr;
  Format format = Format::Float;
};

/// Element (k, n) is (q - zero point) * scale, where q is unsigned. The columns are held in strips of
/// `NBitsKernels::strip_width`, of which the last is filled up with zeros.
struct NBitsMatrix {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t bits = 4;
  /// A power of two, from 16 on.
  int64_t block_size = 16;
  /// [strips][column_words][strip_width]. A word of 32 bits holds neighbours in depth, the first lowest.
  const void* words = nullptr;
  BlockValues scales{};
  /// Without data, all are `middle()`.
  BlockValues zero_points{};

  int64_t blocks() const { return ceil_div(depth, block_size); }
  int64_t word_depth() const { return 32 / bits; }
  int64_t column_words() const { return blocks() * (block_size * bits / 32); }
  /// Of a column's zero points, where they have the bits of its elements.
  int64_t packed_zero_point_bytes() const { return ceil_div(blocks() * bits, 8); }
  int middle() const { return 1 << (bits - 1); }
};

/// What goes with some neighbours in a row that were rounded to bytes together.
struct ByteGroup {
  float scale;
  /// Of the bytes.
  float sum;
  /// Added to their products with a column, it gives the products with q - `middle()`.
  std::int32_t correction;
};

/// The most that x86 can sum in 16 bits. Larger blocks are rounded in several groups.
inline constexpr int64_t kMaxGroupSize = 32;

/// A left operand that is rounded to bytes, in tiles of rows whose layout is the kernels' own.
struct ByteRows {
  int64_t group_size = 0;
  /// Groups in a row.
  int64_t group_count = 0;
  std::int8_t* bytes = nullptr;
  ByteGroup* groups = nullptr;

  /// Rows for a product with `b`, without their memory.
  static ByteRows for_matrix(const NBitsMatrix& b) {
    const int64_t size = std::min(b.block_size, kMaxGroupSize);
    return {size, ceil_div(b.depth, size)};
  }

  /// For the first row of a tile, which every multiple of `kTileRows` is.
  ByteRows from_row(int64_t row) const {
    return {group_size, group_count, bytes + row * group_count * group_size, groups + row * group_count};
  }
};

/// Some strips of c = epilogue(a * b). The rows of `a` and `c` are dense.
struct NBitsProduct {
  /// A kernel reads one of these two.
  const float* a = nullptr;
  ByteRows rounded_a{};
  int64_t rows = 0;
  NBitsMatrix b;
  int64_t first_strip = 0;
  int64_t last_strip = 0;
  float* c = nullptr;
  Epilogue epilogue{};
};

/// With more rows than this, it pays to turn the matrix into panels of floats.
inline constexpr int64_t kMaxDirectRows = 4;

struct NBitsKernels {
  /// It divides `Microkernels::panel_width`.
  int64_t strip_width = 0;

  /// Writes `depth` rows of a strip as floats, from row `first` on, which is a multiple of 16. It goes on to
  /// the end of a word.
  void (*dequantize)(const NBitsMatrix& b, int64_t strip, int64_t first, int64_t depth, float* y,
                     int64_t y_stride) = nullptr;
  /// For at most `kMaxDirectRows`, and a depth of whole words.
  void (*multiply_floats)(const NBitsProduct& product) = nullptr;

  // The rest is left empty if this processor would multiply bytes no faster than floats.
  /// Rounds dense rows for a product with `b`, to 127 steps up to each group's largest magnitude. A group
  /// that holds a NaN or an infinity makes its products NaN.
  void (*round_rows)(const float* a, int64_t rows, const NBitsMatrix& b, const ByteRows& rounded) = nullptr;
  /// The sum over a group is exact. The rows must be cut only at multiples of `kTileRows`.
  void (*multiply_bytes)(const NBitsProduct& product) = nullptr;
};

}  // namespace ferrule::detail::cpu
