// The vector code, as a table of plain functions for each instruction set. They see raw pointers, need no
// alignment beyond a float's, and touch nothing outside the ranges that they are given. An element's result
// never depends on its position in a range, so work can be split anywhere.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ferrule::detail::cpu {

using std::int64_t;

/// Functions of one float. NaN gives NaN. `alpha` and `beta` are named where they are used.
enum class UnaryOp : std::uint8_t {
  Identity,
  Clamp,        ///< min(max(x, alpha), beta), which is Relu and Clip
  LeakyRelu,    ///< x, or alpha * x below zero
  HardSigmoid,  ///< alpha * x + beta, clamped to [0, 1]
  HardSwish,
  Sigmoid,
  Swish,  ///< x * sigmoid(alpha * x)
  Gelu,
  GeluTanh,
  Tanh,
  Erf,
  Exp,
  Sin,
  Cos,
  Sqrt,
  Reciprocal,
  Neg,
  Abs,
};

inline constexpr std::size_t kUnaryOpCount = static_cast<std::size_t>(UnaryOp::Abs) + 1;

struct UnaryFunction {
  UnaryOp op = UnaryOp::Identity;
  float alpha = 0;
  float beta = 0;
};

/// For `Max` and `Min`, a NaN wins.
enum class BinaryOp : std::uint8_t { Add, Sub, Mul, Div, Max, Min };

/// What happens to a sum of products before it is stored: activation(sum + bias + residual), or with
/// `residual_last`, activation(sum + bias) + residual.
struct Epilogue {
  /// One for each column, or null.
  const float* bias = nullptr;
  /// Laid out like the result, with the same strides, or null.
  const float* residual = nullptr;
  UnaryFunction activation{};
  bool residual_last = false;
};

struct ChainLink;
struct GemmPanel;
struct DepthwiseRow;
struct WinogradInput;
struct WinogradOutput;
struct MixedRows;
struct SoftmaxBlock;
struct InPlaceAttention;
struct QuantizedKernels;
struct NBitsKernels;
struct TileKernels;

struct Microkernels {
  std::string_view isa;
  /// Floats in a vector.
  int64_t lanes = 0;

  /// `y` may be `x`.
  void (*unary)(const UnaryFunction& function, const float* x, float* y, int64_t count) = nullptr;
  /// A step is 1, or 0 to repeat one element; at most one is 0. `y` may be an input whose step is 1.
  void (*binary)(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
                 int64_t count) = nullptr;
  /// Takes the first operand through the links, with the bits that the two above would give. `y` may be an
  /// operand.
  void (*chain)(std::span<const ChainLink> links, const float* const* operands, float* y,
                int64_t count) = nullptr;

  float (*sum)(const float* x, int64_t count) = nullptr;
  /// `y[i]` is the `op` (Add, Max or Min) of `rows[r][i]` over all `row_count` rows, times `scale`. `y` may
  /// be one of the rows.
  void (*combine_rows)(BinaryOp op, const float* const* rows, int64_t row_count, float scale, float* y,
                       int64_t count) = nullptr;

  /// Over one row; `y` may be `x`.
  void (*softmax)(const float* x, float* y, int64_t count, bool logarithm) = nullptr;
  void (*softmax_block)(const SoftmaxBlock& block) = nullptr;
  void (*attend_in_place)(const InPlaceAttention& attention) = nullptr;
  /// Over one row; `bias` may be null and `y` may be `x`. Returns the mean and 1 / sqrt(variance + epsilon).
  std::array<float, 2> (*layer_norm)(const float* x, const float* scale, const float* bias, float epsilon,
                                     float* y, int64_t count) = nullptr;

  /// `y[c * y_stride + r] = x[r * x_stride + c]`, for elements of any four-byte type.
  void (*transpose)(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
                    int64_t columns) = nullptr;

  /// Columns in a panel of a packed matrix.
  int64_t panel_width = 0;
  void (*gemm_panel)(const GemmPanel& panel) = nullptr;

  // A pair is two bfloat16 in the place of one float.
  /// Makes two rows of a panel from each row of pairs.
  void (*widen_panel)(const float* pairs, int64_t pair_rows, float* panel) = nullptr;
  /// `gemm_panel` with pairs in both operands. This and the next are null if the CPU has no such product.
  void (*gemm_pairs)(const GemmPanel& panel) = nullptr;
  /// An odd count is filled up with a zero.
  void (*round_to_pairs)(const float* x, int64_t count, float* pairs) = nullptr;
  /// Whether `gemm_pairs` is faster than widening.
  bool prefers_pairs = false;

  /// From float16. `count` is a whole number of vectors.
  void (*widen_halves)(const std::uint16_t* x, float* y, int64_t count) = nullptr;

  void (*depthwise_row)(const DepthwiseRow& row) = nullptr;
  void (*winograd_input)(const WinogradInput& tile) = nullptr;
  void (*winograd_output)(const WinogradOutput& tile) = nullptr;
  void (*mix_rows)(const MixedRows& mix) = nullptr;

  // Each of these has the best dot product of bytes that goes with this instruction set.
  const QuantizedKernels* quantized = nullptr;
  const NBitsKernels* nbits = nullptr;
  /// Null without a matrix unit.
  const TileKernels* tiles = nullptr;
};

/// The tables that this CPU can run, widest first. There is always one.
const std::vector<Microkernels>& supported_microkernels();

/// The widest table that this CPU can run and `max_isa` allows. An unknown name is an error.
const Microkernels& select_microkernels(std::string_view max_isa);

}  // namespace ferrule::detail::cpu
