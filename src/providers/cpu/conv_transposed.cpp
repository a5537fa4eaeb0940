// Runs the products of conv_phases.hpp. Each reads the image in place, through a table of pointers, and its
// results go through a tile in the cache to the pixels of their phases.
#include <algorithm>

#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/conv_phases.hpp"

namespace ferrule::detail::cpu {
namespace {

// The results of this many columns, a whole number of panels, stay in the cache until they are copied out.
constexpr int64_t kTileColumns = 128;

/// Like `multiply`, except that each of `count` columns reads only its own channel of every tap. They are the
/// columns from `first` on of [phases][`channels`].
void multiply_depthwise(const Microkernels& simd, const MatrixProduct& product, int64_t first, int64_t count,
                        int64_t channels) {
  const int64_t width = simd.panel_width;
  const float* bias = product.epilogue.bias;
  for (int64_t column = 0, length = 0; column < count; column += length) {
    const int64_t channel = (first + column) % channels;
    length = std::min(width - column % width, channels - channel);
    const float* weights = product.b.data + column / width * width * product.b.depth + column % width;
    for (int64_t row = 0; row < product.rows; ++row) {
      float* sums = product.c + row * product.c_stride + column;
      for (int64_t i = 0; i < length; ++i) sums[i] = bias != nullptr ? bias[column + i] : 0;
      for (int64_t tap = 0; tap < product.a.taps; ++tap) {
        const float* x = product.a.table[tap * product.a.stride + row] + channel;
        for (int64_t i = 0; i < length; ++i) sums[i] += x[i] * weights[tap * width + i];
      }
      if (product.epilogue.activation.op != UnaryOp::Identity)
        simd.unary(product.epilogue.activation, sums, sums, length);
    }
  }
}

class TransposedRunner {
 public:
  TransposedRunner(KernelContext& context, const Microkernels& simd, const PhaseDecomposition& parts,
                   const ImageGeometry& geometry)
      : simd_(simd), parts_(parts), geometry_(geometry) {
    int64_t max_rows = 0;
    for (const PhaseProduct& product : parts.products) {
      Pass pass{&product};
      for (std::size_t axis = 0; axis < kImageAxes; ++axis) {
        const ImageAxis& sizes = geometry.axes[axis];
        const int64_t start = sizes.pad_begin - product.bands[axis].first_phase;
        pass.first_cell[axis] =
            ceil_div(std::max<int64_t>(start - product.phases[axis] + 1, 0), sizes.stride);
        pass.cells[axis] =
            ceil_div(std::max<int64_t>(start + sizes.output, 0), sizes.stride) - pass.first_cell[axis];
      }
      const int64_t rows = checked_mul(geometry.batch, volume(pass.cells));
      if (rows == 0) continue;
      pass.tiling = {simd, parts.groups, rows, product.depth, product.columns, context.threads()};
      max_rows = std::max(max_rows, pass.tiling.max_rows());
      table_size_ = std::max(table_size_, checked_mul(volume(product.taps), pass.tiling.max_rows()));
      bias_size_ = std::max(bias_size_, round_up(product.columns, simd.lanes));
      passes_.push_back(pass);
    }
    const auto threads = static_cast<int64_t>(context.threads().count());
    table_size_ = round_up(table_size_, kAlignment / sizeof(float*));
    tile_size_ = max_rows * kTileColumns;
    tables_ = context.reserve_scratch<const float*>(checked_mul(table_size_, threads));
    tiles_ = context.reserve_scratch<float>(tile_size_ * threads);
    zeros_ = context.reserve_scratch<float>(geometry.input_channels);
    biases_ = context.reserve_scratch<float>(checked_mul(bias_size_, parts.groups));
  }

  void operator()(const KernelContext& context, const ConvOperands& operands) const {
    std::fill_n(context.scratch<float>(zeros_), geometry_.input_channels, 0.0F);
    repeat_bias(operands.epilogue.bias, context.scratch<float>(biases_));
    if (parts_.has_gaps) fill_with_bias(context, operands);
    for (const Pass& pass : passes_) {
      context.threads().for_each(pass.tiling.task_count(), [&](int64_t task, std::size_t thread) {
        run_task(context, operands, pass, pass.tiling.task(task), static_cast<int64_t>(thread));
      });
    }
  }

 private:
  /// A product, on the cells that have one of its phases inside the output.
  struct Pass {
    const PhaseProduct* product;
    Triple first_cell{};
    Triple cells{};
    GemmTiling tiling{};
  };

  /// Cells that lie side by side along the width, and are the rows of a task from `row` on.
  struct CellRun {
    int64_t image;
    Triple cell;
    int64_t row;
    int64_t count;
  };

  static void for_each_run(const Pass& pass, const GemmTiling::Task& task,
                           FunctionRef<void(const CellRun&)> body) {
    const int64_t per_image = volume(pass.cells);
    for (int64_t row = 0; row < task.rows;) {
      Triple cell = unravel((task.first_row + row) % per_image, pass.cells);
      const int64_t count = std::min(pass.cells[2] - cell[2], task.rows - row);
      for (std::size_t axis = 0; axis < kImageAxes; ++axis) cell[axis] += pass.first_cell[axis];
      body({(task.first_row + row) / per_image, cell, row, count});
      row += count;
    }
  }

  /// Gives each group a bias for every column.
  void repeat_bias(const float* bias, float* repeated) const {
    const int64_t channels = parts_.output_channels;
    for (int64_t group = 0; bias != nullptr && group < parts_.groups; ++group) {
      for (int64_t column = 0; column < bias_size_; column += channels) {
        std::copy_n(bias + group * channels, std::min(channels, bias_size_ - column),
                    repeated + group * bias_size_ + column);
      }
    }
  }

  void fill_with_bias(const KernelContext& context, const ConvOperands& operands) const {
    const int64_t channels = geometry_.output_channels;
    const float* bias = operands.epilogue.bias;
    context.threads().for_ranges(geometry_.batch * geometry_.output_pixels(), channels,
                                 [&](int64_t begin, int64_t end) {
                                   float* first = operands.y + begin * channels;
                                   for (int64_t channel = 0; channel < channels; ++channel)
                                     first[channel] = bias != nullptr ? bias[channel] : 0;
                                   simd_.unary(operands.epilogue.activation, first, first, channels);
                                   for (int64_t pixel = 1; pixel < end - begin; ++pixel)
                                     std::copy_n(first, channels, first + pixel * channels);
                                 });
  }

  void run_task(const KernelContext& context, const ConvOperands& operands, const Pass& pass,
                const GemmTiling::Task& task, int64_t thread) const {
    const PhaseProduct& product = *pass.product;
    const float** table = context.scratch<const float*>(tables_) + thread * table_size_;
    float* tile = context.scratch<float>(tiles_) + thread * tile_size_;
    for_each_run(pass, task, [&](const CellRun& run) {
      fill_table(product, run, operands.x, context.scratch<float>(zeros_), table + run.row, task.rows);
    });
    const float* weights = operands.packed_weights + product.weights +
                           task.item * packed_size(simd_, product.depth, product.columns);
    Epilogue epilogue = operands.epilogue;
    if (epilogue.bias != nullptr) epilogue.bias = context.scratch<float>(biases_) + task.item * bias_size_;
    const int64_t last = std::min(task.last_panel * simd_.panel_width, product.columns);
    for (int64_t first = task.first_panel * simd_.panel_width; first < last; first += kTileColumns) {
      const int64_t count = std::min(kTileColumns, last - first);
      // Whole vectors are faster, and the weights are padded.
      const int64_t stride = round_up(count, simd_.lanes);
      const MatrixProduct part{.a = {.stride = task.rows,
                                     .table = table,
                                     .taps = volume(product.taps),
                                     .offset = task.item * parts_.input_channels},
                               .rows = task.rows,
                               .b = {weights + first * product.depth, product.depth, stride},
                               .c = tile,
                               .c_stride = stride,
                               .epilogue = shifted(epilogue, 0, first)};
      if (parts_.is_depthwise) {
        multiply_depthwise(simd_, part, first, count, parts_.output_channels);
      } else {
        multiply(simd_, part);
      }
      for_each_run(pass, task, [&](const CellRun& run) {
        store(product, run, {tile + run.row * stride, stride, first, count, task.item}, operands.y);
      });
    }
  }

  /// Writes a run's part of [taps][`stride`] pointers.
  void fill_table(const PhaseProduct& product, const CellRun& run, const float* x, const float* zeros,
                  const float** table, int64_t stride) const {
    const auto& [depth, height, width] = geometry_.axes;
    for (const int64_t z_lag : product.bands[0].lags) {
      for (const int64_t y_lag : product.bands[1].lags) {
        const int64_t z = run.cell[0] - z_lag;
        const int64_t y = run.cell[1] - y_lag;
        const bool is_inside = depth.contains(z) && height.contains(y);
        const int64_t row = is_inside ? ((run.image * depth.input + z) * height.input + y) * width.input : 0;
        for (const int64_t lag : product.bands[2].lags) {
          for (int64_t i = 0, place = run.cell[2] - lag; i < run.count; ++i, ++place)
            table[i] =
                is_inside && width.contains(place) ? x + (row + place) * geometry_.input_channels : zeros;
          table += stride;
        }
      }
    }
  }

  /// The results of `count` columns from `first` on.
  struct Tile {
    const float* data;
    int64_t stride;
    int64_t first;
    int64_t count;
    int64_t group;
  };

  /// Copies a run's results to their pixels, apart from those that the pads cut off.
  void store(const PhaseProduct& product, const CellRun& run, const Tile& tile, float* y) const {
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t channels = parts_.output_channels;
    const int64_t pixel_size = geometry_.output_channels;
    const int64_t row_size = width.output * pixel_size;
    // This many columns lie side by side in the output too.
    const int64_t piece = parts_.groups == 1 ? product.phases[2] * channels : channels;
    for (int64_t done = 0, length = 0; done < tile.count; done += length) {
      const int64_t column = tile.first + done;
      length = std::min(piece - column % piece, tile.count - done);
      Triple place = unravel(column / channels, product.phases);
      for (std::size_t axis = 0; axis < kImageAxes; ++axis)
        place[axis] += geometry_.axes[axis].source(run.cell[axis], 0) + product.bands[axis].first_phase;
      if (place[0] < 0 || place[0] >= depth.output || place[1] < 0 || place[1] >= height.output) continue;
      float* row = y + ((run.image * depth.output + place[0]) * height.output + place[1]) * row_size;
      int64_t start = place[2] * pixel_size + tile.group * channels + column % channels;
      for (int64_t i = 0; i < run.count; ++i, start += width.stride * pixel_size) {
        const float* from = tile.data + i * tile.stride + done;
        const int64_t end = std::min(length, row_size - start);
        for (int64_t k = std::max<int64_t>(-start, 0); k < end; ++k) row[start + k] = from[k];
      }
    }
  }

  const Microkernels& simd_;
  const PhaseDecomposition& parts_;
  ImageGeometry geometry_;
  std::vector<Pass> passes_;
  // For each thread.
  int64_t table_size_ = 0;
  int64_t tile_size_ = 0;
  // For each group.
  int64_t bias_size_ = 0;
  std::size_t tables_ = 0;
  std::size_t tiles_ = 0;
  std::size_t zeros_ = 0;
  std::size_t biases_ = 0;
};

class TransposedConv final : public ConvMethod {
 public:
  TransposedConv(const Microkernels& simd, const Shape& weights, const ConvParams& params)
      : simd_(simd), parts_(PhaseDecomposition::of(simd, weights, params)) {}

  std::string name() const override { return parts_.is_depthwise ? "transposed_depthwise" : "transposed"; }
  int64_t packed_weight_size() const override { return parts_.packed_floats; }
  void pack_weights(const float* weights, float* packed) const override {
    parts_.pack_weights(simd_, weights, packed);
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    return TransposedRunner(context, simd_, parts_, geometry);
  }

 private:
  const Microkernels& simd_;
  PhaseDecomposition parts_;
};

}  // namespace

std::unique_ptr<ConvMethod> make_transposed_conv(const Microkernels& simd, const Shape& weights,
                                                 const ConvParams& params) {
  return std::make_unique<TransposedConv>(simd, weights, params);
}

}  // namespace ferrule::detail::cpu
