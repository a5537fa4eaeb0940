// The arguments of the larger micro-kernels.
#pragma once

#include "providers/cpu/simd/microkernels.hpp"

namespace ferrule::detail::cpu {

/// Rows in a tile of a matrix product. With `panel_width` columns it fills the vector registers.
inline constexpr int64_t kTileRows = 6;

/// The left operand of a matrix product, read in place. Each row is `taps` pieces of equal length.
struct RowSource {
  /// With one tap and no table, row `r` starts at `data + r * stride + offset`.
  const float* data = nullptr;
  int64_t stride = 0;
  /// Otherwise its piece `t` starts at `table[t * stride + r] + offset`.
  const float* const* table = nullptr;
  int64_t taps = 1;
  int64_t offset = 0;
  /// The entry of the table that stands for padding. A piece that is padding in a whole tile is skipped.
  const float* zeros = nullptr;
};

/// Some rows times one panel. Every element is summed in the order of its row, whatever the tiling.
struct GemmPanel {
  RowSource a;
  int64_t rows = 0;
  /// Elements in each piece of a row.
  int64_t depth = 0;
  /// [taps * depth][panel_width], padded with zeros.
  const float* b = nullptr;
  int64_t columns = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  /// The sums start from `c`, and not from the bias.
  bool accumulate = false;
  Epilogue epilogue;
  /// The panel that comes next, to be fetched while this one is used. It need not be readable.
  const float* next_b = nullptr;
};

/// What a chain does next to its value.
struct ChainLink {
  enum class Kind : std::uint8_t {
    Unary,
    Square,
    Binary,    ///< value `op` operand
    Reversed,  ///< operand `op` value
  };
  /// The operand of a binary link is the number `function.alpha`.
  static constexpr int64_t kNumber = -1;

  Kind kind = Kind::Unary;
  UnaryFunction function{};
  BinaryOp op = BinaryOp::Add;
  int64_t operand = kNumber;
};

/// One output row of a depthwise convolution, channels last.
struct DepthwiseRow {
  /// For each row of taps, the input row of `input_width` pixels that it lies on, or null in the padding.
  const float* const* inputs = nullptr;
  int64_t tap_rows = 0;
  int64_t input_width = 0;
  /// [tap_rows][kernel_width][channels].
  const float* weights = nullptr;
  int64_t kernel_width = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
  int64_t channels = 0;
  float* y = nullptr;
  int64_t output_width = 0;
  Epilogue epilogue;
  /// Between the pixels of the inputs and the output, and between the taps of the weights.
  int64_t pixel_stride = channels;
};

/// Transforms the square of `tile + 2` pixels under one output tile. `tile` is 2 or 4.
struct WinogradInput {
  int64_t tile = 0;
  /// In row-major order.
  const float* const* pixels = nullptr;
  int64_t channels = 0;
  /// Position `p` goes to `result + p * position_stride`.
  float* result = nullptr;
  int64_t position_stride = 0;
};

/// Turns the products of one tile into its `rows` by `columns` output pixels.
struct WinogradOutput {
  int64_t tile = 0;
  const float* products = nullptr;
  int64_t position_stride = 0;
  int64_t channels = 0;
  float* y = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  Epilogue epilogue;
};

/// The most rows that `MixedRows` takes.
inline constexpr int64_t kMaxMixedRows = 7;

/// Weighted sums of a few rows of channels.
struct MixedRows {
  /// [rows][kMaxMixedRows].
  const float* factors = nullptr;
  /// There are always `kMaxMixedRows`.
  const float* const* inputs = nullptr;
  int64_t channels = 0;
  float* y = nullptr;
  int64_t rows = 0;
  int64_t row_stride = 0;
  Epilogue epilogue{};
};

/// One step of a running softmax: turns a block of scores into exp(score * scale + mask - maximum), and
/// rescales what earlier blocks have summed when a row's maximum grows.
struct SoftmaxBlock {
  /// Each row has room up to a whole number of vectors.
  float* scores = nullptr;
  int64_t score_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  float scale = 1;
  /// May be null. Its step along a row is 1 or 0.
  const float* mask = nullptr;
  int64_t mask_stride = 0;
  int64_t mask_step = 1;
  /// No block came before, so the three below hold nothing yet.
  bool is_first = true;
  float* maxima = nullptr;
  /// [rows][lanes]: a row's sum is that of its lanes.
  float* sums = nullptr;
  /// [rows][result_width], a whole number of vectors.
  float* results = nullptr;
  int64_t result_width = 0;
};

}  // namespace ferrule::detail::cpu
