#include "providers/cpu/broadcast_loop.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

namespace ferrule::detail::cpu {
namespace {

/// Enough to hide the cost of a call, and few enough that every buffer fits in the L1 cache at once.
constexpr std::int64_t kTileElements = 512;

/// Below this length, calling the inner loop for each run costs more than staging several runs.
constexpr std::int64_t kShortRun = 64;

struct alignas(64) TileBuffer {
  std::byte bytes[kTileElements * sizeof(std::int64_t)];
};

/// Writes each of `count` elements `times` times over.
void spread(const std::byte* x, std::int64_t count, std::int64_t times, std::int64_t width, std::byte* y) {
  dispatch_width(width, [&]<typename T>(T) {
    for (std::int64_t i = 0; i < count; ++i) {
      T element;
      std::memcpy(&element, x + i * width, sizeof(T));
      std::fill_n(reinterpret_cast<T*>(y) + i * times, times, element);
    }
  });
}

/// Repeats the first `filled` bytes until there are `size`.
void repeat(std::byte* bytes, std::int64_t filled, std::int64_t size) {
  for (; filled < size; filled *= 2) {
    std::memcpy(bytes + filled, bytes, static_cast<std::size_t>(std::min(filled, size - filled)));
  }
}

}  // namespace

/// A staged tile. It remembers what it holds, since the next tile often needs the same.
struct BroadcastLoop::Stage {
  TileBuffer buffer;
  const std::byte* source = nullptr;
  std::int64_t rows = 0;
};

BroadcastLoop::BroadcastLoop(const InnerLoop& inner, std::span<const ArrayType> inputs,
                             const ArrayType& output)
    : inner_(inner), input_count_(inputs.size()), output_width_(byte_width(output.dtype)) {
  std::array<Strides, kMaxLoopInputs> strides{};
  for (std::size_t i = 0; i < input_count_; ++i)
    strides[i] = broadcast_strides(inputs[i].shape, output.shape);
  plan_rows(output.shape, strides);

  if (inner.output != output.dtype) convert_output_ = converter(inner.output, output.dtype);
  bool is_tiled = convert_output_ != nullptr;
  bool may_skip_step = inner.takes_steps;
  for (std::size_t i = 0; i < input_count_; ++i) {
    Input& input = inputs_[i];
    input.stored_width = byte_width(inputs[i].dtype);
    input.computed_width = byte_width(inner.inputs[i]);
    input.convert = converter(inputs[i].dtype, inner.inputs[i]);
    input.is_staged = inputs[i].dtype != inner.inputs[i] || input.pattern != Pattern::Dense;
    if (may_skip_step && inputs[i].dtype == inner.inputs[i] && input.pattern == Pattern::OneElement) {
      input.is_staged = false;
      may_skip_step = false;
    }
    is_tiled = is_tiled || input.is_staged;
  }
  rows_per_tile_ = is_tiled ? kTileElements / row_length_ : std::numeric_limits<std::int64_t>::max();
}

void BroadcastLoop::plan_rows(const Shape& shape, const std::array<Strides, kMaxLoopInputs>& strides) {
  const StridedLoop elements(shape, {strides[0], strides[1], strides[2], strides[3]});
  rows_ = elements;
  if (elements.run_length() < std::min(kShortRun, elements.count())) {
    Shape outer = shape;
    for (std::size_t axis = shape.rank() - 1; row_length_ < elements.run_length(); --axis) {
      row_length_ *= std::exchange(outer[axis], 1);
    }
    rows_ = StridedLoop(outer, {strides[0], strides[1], strides[2], strides[3]});
  }
  for (std::size_t i = 0; i < input_count_; ++i) {
    const bool varies_in_row = elements.run_steps()[i] != 0;
    if (rows_.run_steps()[i] != 0 || elements.count() == 1) {
      inputs_[i].pattern = varies_in_row || row_length_ == 1 ? Pattern::Dense : Pattern::OneColumn;
    } else {
      inputs_[i].pattern = varies_in_row ? Pattern::OneRow : Pattern::OneElement;
    }
  }
}

void BroadcastLoop::run(const Threads& threads, const Inputs& inputs, void* output,
                        Coefficients coefficients) const {
  InnerLoop inner = inner_;
  inner.coefficients = coefficients;
  const std::int64_t row_cost = row_length_ * static_cast<std::int64_t>(input_count_ + 1);
  threads.for_ranges(rows_.count(), row_cost, [&](std::int64_t begin, std::int64_t end) {
    run_rows(inner, inputs, static_cast<std::byte*>(output), begin, end);
  });
}

void BroadcastLoop::run_rows(const InnerLoop& inner, const Inputs& inputs, std::byte* output,
                             std::int64_t begin, std::int64_t end) const {
  std::array<Stage, kMaxLoopInputs> stages;
  TileBuffer result;
  Block block;
  for (std::size_t i = 0; i < input_count_; ++i) {
    block.steps[i] = inputs_[i].is_staged || inputs_[i].pattern == Pattern::Dense ? 1 : 0;
  }
  rows_.for_each_run(
      begin, end, [&](std::int64_t first, const StridedLoop::Offsets& offsets, std::int64_t count) {
        for (std::int64_t done = 0, rows = 0; done < count; done += rows) {
          rows = std::min(rows_per_tile_, count - done);
          for (std::size_t i = 0; i < input_count_; ++i) {
            const std::int64_t offset = offsets[i] + done * rows_.run_steps()[i];
            const std::byte* source =
                static_cast<const std::byte*>(inputs[i]) + offset * inputs_[i].stored_width;
            block.inputs[i] = inputs_[i].is_staged ? staged(inputs_[i], source, rows, stages[i]) : source;
          }
          std::byte* target = output + (first + done) * row_length_ * output_width_;
          block.output = convert_output_ != nullptr ? result.bytes : target;
          block.count = rows * row_length_;
          inner.function(inner, block);
          if (convert_output_ != nullptr) convert_output_(result.bytes, target, block.count);
        }
      });
}

const void* BroadcastLoop::staged(const Input& input, const std::byte* source, std::int64_t rows,
                                  Stage& stage) const {
  std::byte* tile = stage.buffer.bytes;
  if (stage.source == source && stage.rows >= rows) return tile;
  stage.source = source;
  stage.rows = rows;
  const std::int64_t width = input.computed_width;
  TileBuffer distinct;
  switch (input.pattern) {
    case Pattern::Dense: input.convert(source, tile, rows * row_length_); break;
    case Pattern::OneRow:
      input.convert(source, tile, row_length_);
      repeat(tile, row_length_ * width, rows * row_length_ * width);
      break;
    case Pattern::OneElement:
      input.convert(source, distinct.bytes, 1);
      spread(distinct.bytes, 1, rows * row_length_, width, tile);
      break;
    case Pattern::OneColumn:
      input.convert(source, distinct.bytes, rows);
      spread(distinct.bytes, rows, row_length_, width, tile);
      break;
  }
  return tile;
}

}  // namespace ferrule::detail::cpu
