// An integer layer as a matrix product with one row for each output pixel. The kernel multiplies the bytes as
// they are, and the zero points come in afterwards:
//
//     sum (x - x0)(w - w0) = sum x w - x0 sum w - w0 sum (x - x0)
#include <cstring>
#include <numeric>

#include "providers/cpu/gemm.hpp"
#include "providers/cpu/integer_panels.hpp"
#include "providers/cpu/simd/tiles.hpp"

namespace ferrule::detail::cpu {
namespace {

using std::int32_t;
using std::uint8_t;

// Sums and gathered windows wait in the first-level cache for their next step.
constexpr int64_t kSumRows = 8 * kTileRows;
constexpr int64_t kGatheredBytes = 8 * 1024;
// With fewer rows a product waits for its weights, which the vector kernel reads sooner.
constexpr int64_t kMinTileRows = 6;
// A short piece of a window is copied as so many bytes, and what is too much is overwritten by the next.
constexpr int64_t kShortCopy = 32;
// The room after the left operand is for the last tile, and for such a copy.
static_assert(kShortCopy <= kTileSide * sizeof(float));

class Runner {
 public:
  Runner(KernelContext& context, const Microkernels& simd, const IntegerPanels& weights,
         const ImageGeometry& geometry)
      : simd_(simd),
        weights_(weights),
        geometry_(geometry),
        tiles_(geometry.batch * geometry.output_pixels() >= kMinTileRows ? weights.tiles : nullptr),
        row_bytes_(weights.words * weights.products.word_depth),
        gathered_rows_(std::max<int64_t>(kGatheredBytes / row_bytes_, 1)),
        tiling_(simd, weights.groups, geometry.batch * geometry.output_pixels(), weights.words,
                weights.columns, context.threads(),
                tiles_ != nullptr ? GemmTiling::RowBlocks::for_tiles(weights.words)
                                  : GemmTiling::RowBlocks::for_vectors(weights.words)),
        is_plain_(row_bytes_ == geometry.input_channels && weights.groups == 1 &&
                  std::ranges::all_of(geometry.axes, [](const ImageAxis& axis) {
                    return axis.kernel == 1 && axis.stride == 1 && !axis.is_padded();
                  })) {
    for (std::size_t thread = 0; thread < context.threads().count(); ++thread) {
      places_.push_back(
          {context.reserve_scratch<float>(checked_mul(tiling_.max_rows(), weights.words) + kTileSide),
           context.reserve_scratch<uint8_t>(gathered_rows_ * row_bytes_ + kShortCopy),
           context.reserve_scratch<const uint8_t*>(geometry.tap_rows()),
           context.reserve_scratch<int32_t>(tiling_.max_rows()),
           context.reserve_scratch<float>(kSumRows * simd.panel_width)});
    }
  }

  void operator()(const KernelContext& context, const IntegerOperands& operands) const {
    const bool is_left_signed = weights_.products.is_left_signed;
    const int64_t zero =
        std::lround(operands.grid.zero - operands.grid.low) + (is_left_signed ? INT8_MIN : 0);
    for (std::size_t n = 0; n < weights_.sums.size(); ++n)
      operands.offsets[n] = wrapped(operands.offsets[n] - zero * weights_.sums[n]);
    context.threads().for_each(tiling_.task_count(), [&](int64_t index, std::size_t thread) {
      const GemmTiling::Task task = tiling_.task(index);
      const Places& places = places_[thread];
      const float* words = make_words(context, places, task, operands);
      tiles_ != nullptr ? multiply_on_tiles(context, places, task, words, operands.result)
                        : multiply(context, places, task, words, operands.result);
    });
  }

 private:
  /// One thread's, in the scratch.
  struct Places {
    std::size_t words;
    std::size_t gathered;
    std::size_t input_rows;
    std::size_t row_sums;
    std::size_t sums;
  };

  /// The left operand of a task. Fills its row sums too, if they are needed.
  const float* make_words(const KernelContext& context, const Places& places, const GemmTiling::Task& task,
                          const IntegerOperands& operands) const {
    const uint8_t flip = operands.grid.is_signed() != weights_.products.is_left_signed ? kSignFlip : 0;
    const uint8_t* plain = is_plain_ ? operands.x + task.first_row * row_bytes_ : nullptr;
    const bool are_words = flip == 0 && weights_.products.word_depth == sizeof(float);
    const bool is_ready =
        is_plain_ && are_words && reinterpret_cast<std::uintptr_t>(plain) % alignof(float) == 0 &&
        task.first_row * row_bytes_ + bytes_read(task.rows) <= context.input(0).element_count();
    auto* words = context.scratch<float>(places.words);
    for (int64_t done = 0; done < task.rows; done += gathered_rows_) {
      const int64_t rows = std::min(gathered_rows_, task.rows - done);
      float* to = words + done * weights_.words;
      auto* gathered = are_words ? reinterpret_cast<uint8_t*>(to) : context.scratch<uint8_t>(places.gathered);
      if (!is_plain_) gather(context, places, operands, task.item, task.first_row + done, rows, gathered);
      const uint8_t* bytes = is_plain_ ? plain + done * row_bytes_ : gathered;
      if (is_plain_ ? !is_ready : !are_words) weights_.products.to_words(bytes, rows * row_bytes_, flip, to);
      for (int64_t row = 0; weights_.has_zeros && row < rows; ++row)
        context.scratch<int32_t>(places.row_sums)[done + row] =
            centered_sum(bytes + row * row_bytes_, operands.grid);
    }
    return is_ready ? reinterpret_cast<const float*>(plain) : words;
  }

  /// What the product of so many rows reads.
  int64_t bytes_read(int64_t rows) const {
    if (tiles_ == nullptr) return rows * row_bytes_;
    return (round_up(rows, kTileSide) - 1) * row_bytes_ + weights_.panel_words * int64_t{sizeof(float)};
  }

  int32_t centered_sum(const uint8_t* row, const ByteGrid& grid) const {
    const uint8_t flip = grid.is_signed() ? kSignFlip : 0;
    const std::uint32_t sum = std::accumulate(
        row, row + weights_.depth, 0U,
        [=](std::uint32_t total, uint8_t x) { return total + static_cast<uint8_t>(x ^ flip); });
    return wrapped(sum - weights_.depth * std::lround(grid.zero - grid.low));
  }

  /// Copies the windows of some output pixels, with the zero point in the padding.
  void gather(const KernelContext& context, const Places& places, const IntegerOperands& operands,
              int64_t group, int64_t first_pixel, int64_t pixels, uint8_t* gathered) const {
    const ImageAxis width = geometry_.width();
    const int64_t channels = geometry_.input_channels;
    const int64_t piece = channels / weights_.groups;
    const int64_t run = width.kernel * piece;
    const uint8_t* end = operands.x + context.input(0).element_count();
    const auto zero = static_cast<uint8_t>(static_cast<int>(operands.grid.zero));
    const std::span input_rows(context.scratch<const uint8_t*>(places.input_rows),
                               static_cast<std::size_t>(geometry_.tap_rows()));
    int64_t position = first_pixel % width.output;
    for (int64_t pixel = 0; pixel < pixels;
         ++pixel, position = position + 1 < width.output ? position + 1 : 0) {
      if (pixel == 0 || position == 0)
        geometry_.find_input_rows(operands.x, (first_pixel + pixel) / width.output, input_rows.data());
      const int64_t start = width.source(position, 0);
      const bool is_one_run =
          piece == channels && width.dilation == 1 && start >= 0 && start + width.kernel <= width.input;
      uint8_t* to = gathered + pixel * row_bytes_;
      for (const uint8_t* row : input_rows) {
        if (row != nullptr && is_one_run) {
          const uint8_t* from = row + start * channels;
          if (run <= kShortCopy && end - from >= kShortCopy) {
            std::copy_n(from, kShortCopy, to);
          } else {
            std::copy_n(from, run, to);
          }
          to += run;
          continue;
        }
        for (int64_t tap = 0; tap < width.kernel; ++tap) {
          const int64_t source = width.source(position, tap);
          to = row != nullptr && width.contains(source)
                   ? std::copy_n(row + source * channels + group * piece, piece, to)
                   : std::fill_n(to, piece, zero);
        }
      }
    }
  }

  const float* panels_of(int64_t group) const {
    return weights_.data.get() + group * packed_size(simd_, weights_.panel_words, weights_.columns);
  }

  void multiply_on_tiles(const KernelContext& context, const Places& places, const GemmTiling::Task& task,
                         const float* words, const Requantization& result) const {
    const auto requantize = [&](const TileSums& sums) {
      Requantization block =
          result.at(task.first_row + sums.first_row, task.item * weights_.columns + sums.first_column);
      block.sums = reinterpret_cast<const int32_t*>(sums.data);
      block.sum_stride = simd_.panel_width;
      block.rows = sums.rows;
      block.columns = sums.columns;
      if (weights_.has_zeros) block.row_sums = context.scratch<int32_t>(places.row_sums) + sums.first_row;
      simd_.quantized->requantize(block);
    };
    tiles_->multiply_quads({words, weights_.words, task.rows, weights_.panel_words, panels_of(task.item),
                            weights_.columns, task.first_panel, task.last_panel, requantize});
  }

  void multiply(const KernelContext& context, const Places& places, const GemmTiling::Task& task,
                const float* words, const Requantization& result) const {
    const int64_t width = simd_.panel_width;
    const float* panels = panels_of(task.item);
    const int64_t block_rows = round_up(ceil_div(task.rows, ceil_div(task.rows, kSumRows)), kTileRows);
    GemmPanel panel{.a = {.stride = weights_.words},
                    .depth = weights_.words,
                    .c = context.scratch<float>(places.sums),
                    .c_stride = width,
                    .epilogue = {}};
    for (int64_t index = task.first_panel; index < task.last_panel; ++index) {
      panel.b = panels + index * weights_.panel_words * width;
      panel.next_b = panel.b + weights_.panel_words * width;
      Requantization block = result.at(task.first_row, task.item * weights_.columns + index * width);
      block.sums = context.scratch<int32_t>(places.sums);
      block.sum_stride = width;
      block.columns = std::min(width, weights_.columns - index * width);
      panel.columns = round_up(block.columns, simd_.lanes);
      for (int64_t row = 0; row < task.rows; row += block_rows, block.first += block_rows * block.stride) {
        panel.a.data = words + row * weights_.words;
        block.rows = panel.rows = std::min(block_rows, task.rows - row);
        if (weights_.has_zeros) block.row_sums = context.scratch<int32_t>(places.row_sums) + row;
        weights_.products.gemm_words(panel);
        add_outliers(weights_.outliers[task.item * ceil_div(weights_.columns, width) + index], panel);
        simd_.quantized->requantize(block);
      }
    }
  }

  const Microkernels& simd_;
  const IntegerPanels& weights_;
  ImageGeometry geometry_;
  const TileKernels* tiles_;
  /// A window, filled up to whole words.
  int64_t row_bytes_;
  int64_t gathered_rows_;
  GemmTiling tiling_;
  /// The windows lie in the input as they would be gathered.
  bool is_plain_;
  std::vector<Places> places_;
};

class IntegerGemm final : public IntegerMethod {
 public:
  IntegerGemm(KernelSetup& setup, const Microkernels& simd, const IntegerWeights& weights)
      : simd_(simd), packed_(setup, simd, weights) {}

  IntegerRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    return Runner(context, simd_, packed_, geometry);
  }

 private:
  const Microkernels& simd_;
  IntegerPanels packed_;
};

}  // namespace

std::unique_ptr<IntegerMethod> make_integer_gemm(KernelSetup& setup, const Microkernels& simd,
                                                 const IntegerWeights& weights) {
  return std::make_unique<IntegerGemm>(setup, simd, weights);
}

}  // namespace ferrule::detail::cpu
