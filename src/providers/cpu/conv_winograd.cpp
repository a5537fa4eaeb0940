// Winograd's method for 3x3 convolutions. A tile of 4x4 output pixels takes 36 products for each pair of
// channels instead of 144, and one of 2x2 takes 16 instead of 36. A batch of tiles is transformed, multiplied
// with the transformed weights at each of those positions, and transformed back.
#include <algorithm>
#include <vector>

#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// With fewer channels, the transforms cost more than the saved products.
constexpr int64_t kMinChannels = 16;
// Reading a weight from memory takes about as long as multiplying it with this many rows, or with more where
// vectors are as wide as a cache line.
constexpr double kRowsPerWeightRead = 16;
constexpr double kWideRowsPerWeightRead = 24;
// Output channels that are finished at a time: their products stay in the cache for the transform back.
constexpr int64_t kGroupColumns = 64;
// Tiles in a batch: enough to pay for reading the weights, and few enough to stay near the core.
constexpr int64_t kBatchTiles = 5 * kTileRows;
constexpr int64_t kMaxSide = 6;
// Keeps the positions of a tile, which are a large stride apart, out of one cache set.
constexpr int64_t kSkew = kAlignment / sizeof(float);

using WeightTransform = std::array<std::array<double, 3>, kMaxSide>;
constexpr WeightTransform kWeightTransform2 = {{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
constexpr WeightTransform kWeightTransform4 = {{{1.0 / 4, 0, 0},
                                                {-1.0 / 6, -1.0 / 6, -1.0 / 6},
                                                {-1.0 / 6, 1.0 / 6, -1.0 / 6},
                                                {1.0 / 24, 1.0 / 12, 1.0 / 6},
                                                {1.0 / 24, -1.0 / 12, 1.0 / 6},
                                                {0, 0, 1}}};

class WinogradRunner {
 public:
  WinogradRunner(KernelContext& context, const Microkernels& simd, const ImageGeometry& geometry,
                 int64_t tile)
      : simd_(simd),
        geometry_(geometry),
        tile_(tile),
        positions_((tile + 2) * (tile + 2)),
        tiles_down_(ceil_div(geometry.height().output, tile)),
        tiles_across_(ceil_div(geometry.width().output, tile)),
        tiles_(geometry.batch * tiles_down_ * tiles_across_),
        groups_(ceil_div(geometry.output_channels, kGroupColumns)),
        batches_(ceil_div(tiles_, kBatchTiles)) {
    const auto threads = static_cast<int64_t>(context.threads().count());
    // Few batches are shared by all threads, each with its own output channels, so that weights are read
    // once.
    shares_batches_ = batches_ < threads && groups_ > 1;
    if (!shares_batches_) batches_ = std::min(round_up(batches_, threads), ceil_div(tiles_, kTileRows));
    const int64_t batch_tiles = ceil_div(tiles_, batches_);
    input_stride_ = round_up(batch_tiles * geometry.input_channels, 2 * kSkew) + kSkew;
    product_stride_ = batch_tiles * kGroupColumns + kSkew;
    zeros_ = context.reserve_scratch<float>(geometry.input_channels);
    inputs_ = context.reserve_scratch<float>(positions_ * input_stride_ * (shares_batches_ ? 1 : threads));
    products_ = context.reserve_scratch<float>(positions_ * product_stride_ * threads);
  }

  void operator()(const KernelContext& context, const ConvOperands& operands) const {
    const Threads& threads = context.threads();
    auto* zeros = context.scratch<float>(zeros_);
    std::fill_n(zeros, geometry_.input_channels, 0.0F);
    const auto run_batch = [&](int64_t batch, std::size_t owner, const Threads& team) {
      const int64_t first = tiles_ * batch / batches_;
      const int64_t count = tiles_ * (batch + 1) / batches_ - first;
      float* inputs =
          context.scratch<float>(inputs_) + static_cast<int64_t>(owner) * positions_ * input_stride_;
      team.for_each(count, [&](int64_t i, std::size_t /*thread*/) {
        transform_tile(operands.x, zeros, first + i, inputs + i * geometry_.input_channels);
      });
      team.for_each(groups_, [&](int64_t group, std::size_t thread) {
        float* products = context.scratch<float>(products_) +
                          static_cast<int64_t>(owner + thread) * positions_ * product_stride_;
        finish_group(operands, inputs, products, first, count, group * kGroupColumns);
      });
    };
    if (shares_batches_) {
      for (int64_t batch = 0; batch < batches_; ++batch) run_batch(batch, 0, threads);
    } else {
      threads.for_each(batches_,
                       [&](int64_t batch, std::size_t thread) { run_batch(batch, thread, Threads()); });
    }
  }

 private:
  /// A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * tile_,
            tile % tiles_across_ * tile_};
  }

  void transform_tile(const float* x, const float* zeros, int64_t tile, float* result) const {
    const ImageAxis& height = geometry_.height();
    const ImageAxis& width = geometry_.width();
    const Corner corner = corner_of(tile);
    std::array<const float*, kMaxSide * kMaxSide> pixels{};
    const float** pixel = pixels.data();
    for (int64_t row = height.source(corner.y, 0); row < height.source(corner.y, tile_ + 2); ++row) {
      for (int64_t column = width.source(corner.x, 0); column < width.source(corner.x, tile_ + 2); ++column) {
        const int64_t index = (corner.image * height.input + row) * width.input + column;
        *pixel++ =
            height.contains(row) && width.contains(column) ? x + index * geometry_.input_channels : zeros;
      }
    }
    simd_.winograd_input({tile_, pixels.data(), geometry_.input_channels, result, input_stride_});
  }

  void finish_group(const ConvOperands& operands, const float* inputs, float* products, int64_t first,
                    int64_t count, int64_t column) const {
    const int64_t channels = geometry_.input_channels;
    const int64_t pixel_stride = geometry_.output_channels;
    const int64_t columns = std::min(kGroupColumns, pixel_stride - column);
    const float* weights = operands.packed_weights + column * channels * positions_;
    for (int64_t position = 0; position < positions_; ++position) {
      multiply(simd_, {.a = {.data = inputs + position * input_stride_, .stride = channels},
                       .rows = count,
                       .b = {weights + position * packed_size(simd_, channels, columns), channels,
                             round_up(columns, simd_.lanes)},
                       .c = products + position * product_stride_,
                       .c_stride = kGroupColumns});
    }
    const int64_t height = geometry_.height().output;
    const int64_t width = geometry_.width().output;
    for (int64_t i = 0; i < count; ++i) {
      const Corner corner = corner_of(first + i);
      const int64_t offset = ((corner.image * height + corner.y) * width + corner.x) * pixel_stride + column;
      simd_.winograd_output({.tile = tile_,
                             .products = products + i * kGroupColumns,
                             .position_stride = product_stride_,
                             .channels = columns,
                             .y = operands.y + offset,
                             .rows = std::min(tile_, height - corner.y),
                             .columns = std::min(tile_, width - corner.x),
                             .row_stride = width * pixel_stride,
                             .pixel_stride = pixel_stride,
                             .epilogue = shifted(operands.epilogue, offset, column)});
    }
  }

  const Microkernels& simd_;
  ImageGeometry geometry_;
  int64_t tile_;
  int64_t positions_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t groups_;
  int64_t batches_;
  bool shares_batches_ = false;
  // The distances between positions, and the places in the scratch.
  int64_t input_stride_ = 0;
  int64_t product_stride_ = 0;
  std::size_t zeros_ = 0;
  std::size_t inputs_ = 0;
  std::size_t products_ = 0;
};

/// Its packed weights are [group of columns][position], each a packed matrix, in the order of their use.
class WinogradConv final : public ConvMethod {
 public:
  WinogradConv(const Microkernels& simd, const Shape& weights, int64_t tile)
      : simd_(simd), columns_(weights[0]), channels_(weights[1]), tile_(tile) {}

  std::string name() const override { return fmt::format("winograd{}", tile_); }
  int64_t packed_weight_size() const override {
    return (tile_ + 2) * (tile_ + 2) * packed_size(simd_, channels_, columns_);
  }

  void pack_weights(const float* weights, float* packed) const override {
    const WeightTransform& transform = tile_ == 4 ? kWeightTransform4 : kWeightTransform2;
    std::vector<float> taps(static_cast<std::size_t>(9 * packed_size(simd_, channels_, kGroupColumns)));
    std::vector<float> lines(taps.size() / 3);
    for (int64_t column = 0; column < columns_; column += kGroupColumns) {
      const int64_t columns = std::min(kGroupColumns, columns_ - column);
      const int64_t size = packed_size(simd_, channels_, columns);
      for (int64_t tap = 0; tap < 9; ++tap) {
        pack(simd_, {weights + column * channels_ * 9 + tap, channels_, columns, 9, channels_ * 9},
             taps.data() + tap * size);
      }
      for (int64_t row = 0; row < tile_ + 2; ++row) {
        mix(transform[row], taps.data(), 3 * size, lines.data());
        for (int64_t across = 0; across < tile_ + 2; ++across, packed += size)
          mix(transform[across], lines.data(), size, packed);
      }
    }
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    return WinogradRunner(context, simd_, geometry, tile_);
  }

 private:
  /// The weighted sum of three arrays of `size` that follow each other.
  static void mix(const std::array<double, 3>& factors, const float* three, int64_t size, float* result) {
    const auto [first, second, third] = factors;
    for (int64_t i = 0; i < size; ++i) {
      result[i] =
          static_cast<float>(first * three[i] + second * three[size + i] + third * three[2 * size + i]);
    }
  }

  const Microkernels& simd_;
  int64_t columns_;
  int64_t channels_;
  int64_t tile_;
};

/// The side of the fastest tile, or 1 for the direct method. Larger tiles save products, but their weights
/// are larger too, and with few tiles reading those takes longer than multiplying them.
int64_t choose_tile(const Microkernels& simd, const Shape& weights, const Window& window,
                    const std::optional<ImageDims>& input) {
  // Networks add channels as they shrink the image, so many channels suggest few tiles.
  constexpr int64_t kMostPairsForLargeTiles = 256 * 256;
  if (!input || !to_constants(input->spatial))
    return weights[0] * weights[1] <= kMostPairsForLargeTiles ? 4 : 2;
  const auto cost = [&](int64_t tile) {
    double tiles = input->batch.is_constant() ? static_cast<double>(input->batch.value()) : 1;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      tiles *= static_cast<double>(ceil_div(window.output_size(axis, input->spatial[axis]).value(), tile));
    }
    return static_cast<double>((tile + 2) * (tile + 2)) *
           std::max(tiles,
                    simd.lanes * sizeof(float) >= kAlignment ? kWideRowsPerWeightRead : kRowsPerWeightRead);
  };
  return std::ranges::min({1, 2, 4}, {}, cost);
}

}  // namespace

std::unique_ptr<ConvMethod> make_winograd_conv(const Microkernels& simd, const Shape& weights,
                                               const ConvParams& params,
                                               const std::optional<ImageDims>& input) {
  const auto is_dense_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (params.groups != 1 || params.window.axes.size() != 2 ||
      !std::ranges::all_of(params.window.axes, is_dense_three) ||
      std::min(weights[0], weights[1]) < kMinChannels) {
    return nullptr;
  }
  const int64_t tile = choose_tile(simd, weights, params.window, input);
  return tile == 1 ? nullptr : std::make_unique<WinogradConv>(simd, weights, tile);
}

}  // namespace ferrule::detail::cpu
