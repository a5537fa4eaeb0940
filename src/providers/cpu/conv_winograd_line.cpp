// Winograd's method along one axis, for the long kernels of speech models. Four outputs of four taps take 7
// products instead of 16, and of three taps 6 instead of 12. A longer kernel is cut into pieces of four taps.
// Each piece reads the inputs of the next tile, so a tile is transformed once and the pieces only deepen the
// product. With dilation, each class of positions that share their inputs is a line of its own.
#include <algorithm>
#include <cmath>
#include <vector>

#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

constexpr int64_t kTile = 4;
// The transforms of an element cost as much as this many products, mostly in waiting for memory.
constexpr int64_t kTransformCost = 100;
// The weights double, and with fewer tiles reading them costs more than the saved products.
constexpr int64_t kMinTiles = 24;
// Networks add channels as they shorten the line, so where its length is open, many channels suggest few
// tiles.
constexpr int64_t kMostPairsOfLongLines = 256 * 256;
// Output channels that are finished at a time, and tiles in a batch: their products stay in the cache.
constexpr int64_t kGroupColumns = 64;
constexpr int64_t kBatchTiles = 12 * kTileRows;
// Keeps the positions of a tile, which are a large stride apart, out of one cache set.
constexpr int64_t kSkew = kAlignment / sizeof(float);

/// Evaluates polynomials at some points and at infinity, and interpolates their product.
struct Transforms {
  explicit Transforms(int64_t piece_taps) : taps(piece_taps), positions(kTile + piece_taps - 1) {
    constexpr std::array<double, kMaxMixedRows - 1> kPoints = {0, 1, -1, 2, -2, 0.5};
    const int64_t finite = positions - 1;
    for (int64_t p = 0; p < positions; ++p) {
      // The polynomial whose roots are all the other points, and its value at this one.
      std::array<double, kMaxMixedRows> polynomial{1};
      double value = 1;
      for (int64_t q = 0; q < finite; ++q) {
        if (q == p) continue;
        for (int64_t i = finite; i >= 0; --i)
          polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - kPoints[q] * polynomial[i];
        if (p < finite) value *= kPoints[p] - kPoints[q];
      }
      const auto power = [&](int64_t exponent, int64_t terms) {
        return p < finite ? std::pow(kPoints[p], exponent) : exponent == terms - 1 ? 1.0 : 0.0;
      };
      for (int64_t i = 0; i < positions; ++i)
        input[p * kMaxMixedRows + i] = static_cast<float>(polynomial[i]);
      for (int64_t i = 0; i < kTile; ++i) output[i * kMaxMixedRows + p] = static_cast<float>(power(i, kTile));
      for (int64_t i = 0; i < taps; ++i)
        weights[p * kMaxMixedRows + i] = static_cast<float>(power(i, taps) / value);
    }
  }

  /// In a piece of the kernel.
  int64_t taps;
  int64_t positions;
  // Factors for `MixedRows`.
  std::array<float, kMaxMixedRows * kMaxMixedRows> input{};
  std::array<float, kMaxMixedRows * kMaxMixedRows> weights{};
  std::array<float, kTile * kMaxMixedRows> output{};
};

using Rows = std::array<const float*, kMaxMixedRows>;

class LineRunner {
 public:
  LineRunner(KernelContext& context, const Microkernels& simd, const ImageGeometry& geometry,
             const Transforms& transforms)
      : simd_(simd),
        geometry_(geometry),
        transforms_(transforms),
        pieces_(ceil_div(geometry.width().kernel, kTile)),
        classes_(std::min(geometry.width().dilation, geometry.width().output)),
        tiles_(ceil_div(ceil_div(geometry.width().output, geometry.width().dilation), kTile)) {
    const auto threads = static_cast<int64_t>(context.threads().count());
    batches_ = std::min(round_up(ceil_div(tiles_, kBatchTiles), threads), ceil_div(tiles_, 2 * kTileRows));
    const int64_t batch_tiles = ceil_div(tiles_, batches_);
    input_stride_ =
        round_up(checked_mul(batch_tiles + pieces_ - 1, geometry.input_channels), 2 * kSkew) + kSkew;
    product_stride_ = batch_tiles * kGroupColumns + kSkew;
    zero_count_ = std::max(geometry.input_channels, kGroupColumns);
    zeros_ = context.reserve_scratch<float>(zero_count_);
    buffers_ =
        context.reserve_scratch<float>(transforms.positions * (input_stride_ + product_stride_) * threads);
  }

  void operator()(const KernelContext& context, const ConvOperands& operands) const {
    auto* zeros = context.scratch<float>(zeros_);
    std::fill_n(zeros, zero_count_, 0.0F);
    context.threads().for_each(geometry_.batch * classes_ * batches_, [&](int64_t task, std::size_t thread) {
      const int64_t first = tiles_ * (task % batches_) / batches_;
      float* inputs = context.scratch<float>(buffers_) + static_cast<int64_t>(thread) *
                                                             transforms_.positions *
                                                             (input_stride_ + product_stride_);
      const Batch batch{.image = task / batches_ / classes_,
                        .start = task / batches_ % classes_ + first * kTile * geometry_.width().dilation,
                        .tiles = tiles_ * (task % batches_ + 1) / batches_ - first,
                        .zeros = zeros,
                        .inputs = inputs,
                        .products = inputs + transforms_.positions * input_stride_};
      transform_inputs(operands.x, batch);
      for (int64_t column = 0; column < geometry_.output_channels; column += kGroupColumns)
        finish_group(operands, batch, column);
    });
  }

 private:
  struct Batch {
    int64_t image;
    /// The first output position.
    int64_t start;
    int64_t tiles;
    const float* zeros;
    float* inputs;
    float* products;
  };

  void transform_inputs(const float* x, const Batch& batch) const {
    const ImageAxis& line = geometry_.width();
    const int64_t channels = geometry_.input_channels;
    for (int64_t tile = 0; tile < batch.tiles + pieces_ - 1; ++tile) {
      Rows rows;
      for (int64_t i = 0; i < kMaxMixedRows; ++i) {
        const int64_t position = line.source(batch.start, tile * kTile + i);
        rows[i] = i < transforms_.positions && line.contains(position)
                      ? x + (batch.image * line.input + position) * channels
                      : batch.zeros;
      }
      simd_.mix_rows({transforms_.input.data(), rows.data(), channels, batch.inputs + tile * channels,
                      transforms_.positions, input_stride_});
    }
  }

  void finish_group(const ConvOperands& operands, const Batch& batch, int64_t column) const {
    const ImageAxis& line = geometry_.width();
    const int64_t depth = pieces_ * geometry_.input_channels;
    const int64_t columns = std::min(kGroupColumns, geometry_.output_channels - column);
    const float* weights = operands.packed_weights + column * depth * transforms_.positions;
    for (int64_t p = 0; p < transforms_.positions; ++p) {
      multiply(simd_, {.a = {.data = batch.inputs + p * input_stride_, .stride = geometry_.input_channels},
                       .rows = batch.tiles,
                       .b = {weights + p * packed_size(simd_, depth, columns), depth, columns},
                       .c = batch.products + p * product_stride_,
                       .c_stride = kGroupColumns});
    }
    for (int64_t tile = 0, position = batch.start; tile < batch.tiles && position < line.output;
         ++tile, position += kTile * line.dilation) {
      Rows rows;
      for (int64_t p = 0; p < kMaxMixedRows; ++p)
        rows[p] = p < transforms_.positions ? batch.products + p * product_stride_ + tile * kGroupColumns
                                            : batch.zeros;
      const int64_t offset = (batch.image * line.output + position) * geometry_.output_channels + column;
      simd_.mix_rows({transforms_.output.data(), rows.data(), columns, operands.y + offset,
                      std::min(kTile, ceil_div(line.output - position, line.dilation)),
                      line.dilation * geometry_.output_channels, shifted(operands.epilogue, offset, column)});
    }
  }

  const Microkernels& simd_;
  ImageGeometry geometry_;
  const Transforms& transforms_;
  int64_t pieces_;
  int64_t classes_;
  /// In the longest class.
  int64_t tiles_;
  int64_t batches_ = 0;
  // The distances between positions, and the places in the scratch.
  int64_t input_stride_ = 0;
  int64_t product_stride_ = 0;
  int64_t zero_count_ = 0;
  std::size_t zeros_ = 0;
  std::size_t buffers_ = 0;
};

/// Its packed weights are [group of columns][position], each a packed matrix of depth [piece][channel].
class LineConv final : public ConvMethod {
 public:
  LineConv(const Microkernels& simd, const Shape& weights)
      : simd_(simd),
        columns_(weights[0]),
        channels_(weights[1]),
        kernel_(weights[2]),
        depth_(ceil_div(kernel_, kTile) * channels_),
        transforms_(std::min(kernel_, kTile)) {}

  std::string name() const override { return "winograd_line"; }
  int64_t packed_weight_size() const override {
    return transforms_.positions * packed_size(simd_, depth_, columns_);
  }

  void pack_weights(const float* weights, float* packed) const override {
    for (int64_t column = 0; column < columns_; column += kGroupColumns) {
      const int64_t columns = std::min(kGroupColumns, columns_ - column);
      const int64_t size = packed_size(simd_, depth_, columns);
      // One matrix for each tap of a piece, and one of zeros.
      std::vector<float> taps(static_cast<std::size_t>((kTile + 1) * size));
      for (int64_t tap = 0; tap < kernel_; ++tap) {
        pack_rows(
            simd_,
            {weights + column * channels_ * kernel_ + tap, channels_, columns, kernel_, channels_ * kernel_},
            taps.data() + tap % kTile * size + tap / kTile * channels_ * simd_.panel_width, depth_);
      }
      Rows rows;
      for (int64_t i = 0; i < kMaxMixedRows; ++i) rows[i] = taps.data() + std::min(i, kTile) * size;
      simd_.mix_rows({transforms_.weights.data(), rows.data(), size, packed, transforms_.positions, size});
      packed += transforms_.positions * size;
    }
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    return LineRunner(context, simd_, geometry, transforms_);
  }

 private:
  const Microkernels& simd_;
  int64_t columns_;
  int64_t channels_;
  int64_t kernel_;
  int64_t depth_;
  Transforms transforms_;
};

bool saves_products(const Shape& weights) {
  const int64_t kernel = weights[2];
  const int64_t products = ceil_div(kernel, kTile) * (kTile + std::min(kernel, kTile) - 1);
  return kernel >= 3 &&
         (kTile * kernel - products) * std::min(weights[0], weights[1]) > kTile * kTransformCost;
}

bool is_long(const Shape& weights, const Window& window, const std::optional<ImageDims>& input) {
  const WindowAxis& axis = window.axes[0];
  if (input && input->spatial[0].is_constant())
    return window.output_size(0, input->spatial[0]).value() / axis.dilation >= kMinTiles * kTile;
  // Streaming models slide three taps over a handful of frames.
  return axis.extent() > 3 && weights[0] * weights[1] <= kMostPairsOfLongLines;
}

}  // namespace

std::unique_ptr<ConvMethod> make_winograd_line_conv(const Microkernels& simd, const Shape& weights,
                                                    const ConvParams& params,
                                                    const std::optional<ImageDims>& input) {
  if (params.groups != 1 || params.window.axes.size() != 1 || params.window.axes[0].stride != 1 ||
      !saves_products(weights) || !is_long(weights, params.window, input)) {
    return nullptr;
  }
  return std::make_unique<LineConv>(simd, weights);
}

}  // namespace ferrule::detail::cpu
