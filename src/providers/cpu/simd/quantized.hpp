// The micro-kernels for int8 and uint8 tensors. Both are passed as unsigned bytes.
#pragma once

#include <optional>

#include "providers/cpu/simd/arguments.hpp"

namespace ferrule::detail::cpu {

/// The numbers (q - zero) * scale, for the whole numbers q from `low` to `high`.
struct ByteGrid {
  float scale = 1;
  float zero = 0;
  float low = 0;
  float high = 255;

  /// For a grid that has all the values of its type.
  bool is_signed() const { return low < 0; }
  bool operator==(const ByteGrid&) const = default;
};

/// Turns a byte into the one that is 128 away in the other type, and so keeps the order.
inline constexpr std::uint8_t kSignFlip = 0x80;

/// Floats within 2^22 of this one lie 1 apart. Adding it rounds to nearest even, and leaves the integer in
/// the low bits.
inline constexpr float kAnchor = 0x1.8p23F;

/// How far some values reach on each side of zero. NaN does not count.
struct Extent {
  float below = 0;
  float above = 0;
};

/// Turns a block of int32 sums into a part of a layer's result.
struct Requantization {
  enum class Result : std::uint8_t { Sums, Floats, Bytes };

  const std::int32_t* sums = nullptr;
  int64_t sum_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;

  /// Each sum gets `offsets[column] - row_sums[row] * row_factors[column]` added. `row_sums` may be null.
  const std::int32_t* offsets = nullptr;
  const std::int32_t* row_sums = nullptr;
  const std::int32_t* row_factors = nullptr;
  /// For each column. For bytes, they lead to steps of the first grid that the value is rounded to.
  const float* scales = nullptr;
  const float* biases = nullptr;

  Result result = Result::Sums;
  /// The whole result, in which the block starts at `first`, with rows `stride` elements apart.
  void* y = nullptr;
  int64_t first = 0;
  int64_t stride = 0;
  /// For floats. Its bias is not used.
  Epilogue epilogue{};
  /// For bytes. The residual, which may be null, is laid out like the whole result.
  ByteGrid grid{};
  const std::uint8_t* residual = nullptr;
  ByteGrid residual_grid{};
  ByteGrid inner_grid{};

  /// The same for a block that starts at this place, if this one starts at the first element.
  Requantization at(int64_t row, int64_t column) const {
    Requantization block = *this;
    block.first = row * stride + column;
    block.offsets += column;
    block.row_factors += column;
    block.scales += column;
    block.biases += column;
    return block;
  }
};

/// A word is the numbers that are neighbours in depth and take the place of one float in a product.
struct WordProducts {
  int64_t word_depth = 0;
  /// Whether the bytes that make the left operand are signed. Those of the right one always are.
  bool is_left_signed = false;
  /// If set, a product is exact only while each half of a right word adds up to at most this magnitude.
  std::optional<int> max_pair_sum{};
  /// Makes a left operand of `x[i] ^ flip`. `count` is a multiple of `word_depth`.
  void (*to_words)(const std::uint8_t* x, int64_t count, std::uint8_t flip, float* words) = nullptr;
  /// `gemm_panel` on words, with int32 sums and no epilogue. The columns are a whole number of vectors.
  void (*gemm_words)(const GemmPanel& panel) = nullptr;
};

struct QuantizedKernels {
  /// Divides, rounds to nearest even and saturates. NaN gives the lowest value.
  void (*quantize)(const float* x, const ByteGrid& grid, std::uint8_t* y, int64_t count) = nullptr;
  void (*dequantize)(const std::uint8_t* x, const ByteGrid& grid, float* y, int64_t count) = nullptr;
  Extent (*extent)(const float* x, int64_t count) = nullptr;

  /// Of two int16, which every processor has.
  WordProducts pairs{};
  /// Of four bytes, which are faster.
  std::optional<WordProducts> quads{};
  /// `Microkernels::depthwise_row` on these inputs, which are read as steps from the grid's zero point.
  void (*depthwise_row)(const DepthwiseRow& row, const std::uint8_t* const* inputs,
                        const ByteGrid& grid) = nullptr;
  void (*requantize)(const Requantization& block) = nullptr;
};

}  // namespace ferrule::detail::cpu
