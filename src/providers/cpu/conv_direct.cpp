// Convolution as a matrix product with one row for each output pixel. A row is the input pixels under the
// window, which the micro-kernel reads in place through a small table of pointers.
#include <algorithm>

#include "base/float16.hpp"
#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// With fewer channels, following a pointer for each tap costs more than one padded copy of the input.
constexpr int64_t kMinChannelsPerTap = 16;

class DirectRunner {
 public:
  DirectRunner(KernelContext& context, const Microkernels& simd, const ImageGeometry& geometry,
               int64_t groups, Operands operands)
      : simd_(simd),
        operands_(operands),
        geometry_(geometry),
        columns_(geometry.output_channels / groups),
        piece_(geometry.input_channels / groups),
        pieces_per_row_(geometry.width().kernel) {
    const ImageAxis& width = geometry.width();
    // The taps of a row lie side by side in memory, and form one piece, unless padding or other groups
    // intervene.
    if (groups == 1 && width.dilation == 1 && (!width.is_padded() || piece_ < kMinChannelsPerTap)) {
      piece_ *= std::exchange(pieces_per_row_, 1);
      if (width.is_padded()) plan_padded_copy(context);
    }
    taps_ = checked_mul(geometry.tap_rows(), pieces_per_row_);
    is_plain_ = std::ranges::all_of(geometry.axes, [](const ImageAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && !axis.is_padded();
    });
    tiling_ = {simd,           groups,   geometry.batch * geometry.output_pixels(),
               taps_ * piece_, columns_, context.threads()};
    if (is_widened(operands)) {
      widened_size_ = widening_size(simd, taps_ > 1 ? piece_ : 0);
      widened_ =
          context.reserve_scratch<float>(widened_size_ * static_cast<int64_t>(context.threads().count()));
    }
    if (is_plain_) return;
    zero_count_ = std::max(piece_, geometry.input_channels);
    zeros_ = context.reserve_scratch<float>(zero_count_);
    table_size_ =
        round_up(checked_mul(taps_, tiling_.max_rows()) + geometry.tap_rows(), kAlignment / sizeof(float*));
    tables_ = context.reserve_scratch<const float*>(
        checked_mul(table_size_, static_cast<int64_t>(context.threads().count())));
  }

  void operator()(const KernelContext& context, const ConvOperands& operands) const {
    const float* x = padded_ ? copy_padded(context, operands.x) : operands.x;
    const int64_t depth = taps_ * piece_;
    const int64_t group_size = packed_size(simd_, depth, columns_) / (is_widened(operands_) ? 2 : 1);
    const int64_t channels = geometry_.input_channels;
    auto* zeros = context.scratch<float>(zeros_);
    std::fill_n(zeros, zero_count_, 0.0F);
    context.threads().for_each(tiling_.task_count(), [&](int64_t index, std::size_t thread) {
      const GemmTiling::Task task = tiling_.task(index);
      RowSource rows{.stride = is_plain_ ? channels : task.rows, .taps = taps_, .offset = task.item * piece_};
      if (is_plain_) {
        rows.data = x + task.first_row * channels;
      } else {
        const float** table =
            context.scratch<const float*>(tables_) + static_cast<int64_t>(thread) * table_size_;
        fill_table(x, zeros, task, table);
        rows.table = table;
        rows.zeros = zeros;
      }
      const int64_t column = task.item * columns_;
      const int64_t offset = task.first_row * geometry_.output_channels + column;
      multiply_panels(
          simd_,
          {.a = rows,
           .rows = task.rows,
           .b = {operands.packed_weights + task.item * group_size, depth, columns_},
           .c = operands.y + offset,
           .c_stride = geometry_.output_channels,
           .epilogue = shifted(operands.epilogue, offset, column),
           .operands = operands_,
           .widened = context.scratch<float>(widened_) + static_cast<int64_t>(thread) * widened_size_},
          task.first_panel, task.last_panel);
    });
  }

 private:
  struct PaddedCopy {
    std::size_t place;
    ImageAxis source;
  };

  int64_t input_rows() const { return geometry_.batch * geometry_.axes[0].input * geometry_.height().input; }

  void plan_padded_copy(KernelContext& context) {
    ImageAxis& width = geometry_.axes.back();
    const ImageAxis source = width;
    width.input += width.pad_begin + width.pad_end;
    width.pad_begin = width.pad_end = 0;
    padded_ = {context.reserve_scratch<float>(
                   checked_mul(checked_mul(input_rows(), width.input), geometry_.input_channels)),
               source};
  }

  const float* copy_padded(const KernelContext& context, const float* x) const {
    const int64_t channels = geometry_.input_channels;
    const ImageAxis& source = padded_->source;
    const int64_t row_size = geometry_.width().input * channels;
    auto* padded = context.scratch<float>(padded_->place);
    context.threads().for_ranges(input_rows(), row_size, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* to = std::fill_n(padded + row * row_size, source.pad_begin * channels, 0.0F);
        to = std::copy_n(x + row * source.input * channels, source.input * channels, to);
        std::fill_n(to, source.pad_end * channels, 0.0F);
      }
    });
    return padded;
  }

  /// Writes [taps][rows] pointers, one output row at a time.
  void fill_table(const float* x, const float* zeros, const GemmTiling::Task& task,
                  const float** table) const {
    const ImageAxis& width = geometry_.width();
    const int64_t channels = geometry_.input_channels;
    const float** input_rows = table + taps_ * task.rows;
    for (int64_t done = 0; done < task.rows;) {
      const int64_t first = (task.first_row + done) % width.output;
      const int64_t count = std::min(width.output - first, task.rows - done);
      geometry_.find_input_rows(x, (task.first_row + done) / width.output, input_rows);
      const float** entries = table + done;
      for (const float* row : std::span(input_rows, static_cast<std::size_t>(geometry_.tap_rows()))) {
        for (int64_t tap = 0; tap < pieces_per_row_; ++tap, entries += task.rows) {
          // The pixels from `begin` to before `end` have this tap on the input.
          const int64_t start = width.source(first, tap);
          const auto before = [&](int64_t limit) {
            return std::min(ceil_div(std::max<int64_t>(limit - start, 0), width.stride), count);
          };
          const int64_t begin = before(0);
          const int64_t end = row != nullptr ? before(width.input) : begin;
          std::fill(entries, entries + begin, zeros);
          for (int64_t i = begin; i < end; ++i) entries[i] = row + (start + i * width.stride) * channels;
          std::fill(entries + end, entries + count, zeros);
        }
      }
      done += count;
    }
  }

  const Microkernels& simd_;
  Operands operands_;
  ImageGeometry geometry_;
  /// The output channels of a group.
  int64_t columns_;
  /// A row of the product is `taps_` pieces of `piece_` elements.
  int64_t piece_;
  int64_t pieces_per_row_;
  int64_t taps_ = 0;
  /// Each output pixel reads the input pixel at its own place, so the image is the left operand as it is.
  bool is_plain_ = false;
  GemmTiling tiling_;
  std::optional<PaddedCopy> padded_;
  std::size_t zeros_ = 0;
  int64_t zero_count_ = 0;
  std::size_t tables_ = 0;
  int64_t table_size_ = 0;
  std::size_t widened_ = 0;
  int64_t widened_size_ = 0;
};

class DirectConv final : public ConvMethod {
 public:
  DirectConv(const Microkernels& simd, const Shape& weights, int64_t groups, bool holds_halves)
      : simd_(simd),
        holds_halves_(holds_halves),
        groups_(groups),
        columns_(weights[0] / groups),
        channels_(weights[1]),
        taps_(weights.element_count(2, weights.rank())) {}

  std::string name() const override {
    return std::string(taps_ == 1 ? "pointwise" : "direct") + (holds_halves_ ? ".f16" : "");
  }
  int64_t packed_weight_size() const override { return packed_count() / (holds_halves_ ? 2 : 1); }

  void pack_weights(const float* weights, float* packed) const override {
    if (!holds_halves_) return pack_floats(weights, packed);
    std::vector<float> floats(static_cast<std::size_t>(packed_count()));
    pack_floats(weights, floats.data());
    std::ranges::transform(floats, reinterpret_cast<Float16*>(packed), Float16::from);
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    return DirectRunner(context, simd_, geometry, groups_,
                        holds_halves_ ? Operands::RightHalves : Operands::Floats);
  }

 private:
  int64_t packed_count() const {
    return checked_mul(groups_, packed_size(simd_, taps_ * channels_, columns_));
  }

  void pack_floats(const float* weights, float* packed) const {
    const int64_t depth = taps_ * channels_;
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        pack_rows(simd_, {weights + group * columns_ * depth + tap, channels_, columns_, taps_, depth},
                  packed + group * packed_size(simd_, depth, columns_) + tap * channels_ * simd_.panel_width,
                  depth);
      }
    }
  }

  const Microkernels& simd_;
  bool holds_halves_;
  int64_t groups_;
  int64_t columns_;
  int64_t channels_;
  int64_t taps_;
};

}  // namespace

std::unique_ptr<ConvMethod> make_direct_conv(const Microkernels& simd, const Shape& weights,
                                             const ConvParams& params, bool holds_halves) {
  return std::make_unique<DirectConv>(simd, weights, params.groups, holds_halves);
}

}  // namespace ferrule::detail::cpu
