// Nearest resizing writes each output row once. A row spans the innermost resized axis and all the axes
// inside it, whose elements move together as one pixel.
#include <algorithm>

#include "ops/permutation.hpp"
#include "ops/resize_tables.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/resize.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Up to this many bytes, a pixel is not worth a call to copy it, and the table lists each of its elements.
constexpr std::int64_t kSmallPixelBytes = 12;

/// The offsets of all pairs of an `outer` offset and a position along an axis with this stride.
Ints nested_offsets(const Ints& outer, const Ints& positions, std::int64_t stride) {
  Ints offsets;
  offsets.reserve(outer.size() * positions.size());
  for (const std::int64_t base : outer) {
    for (const std::int64_t position : positions) offsets.push_back(base + position * stride);
  }
  return offsets;
}

class NearestResize final : public ResizeMethod {
 public:
  NearestResize(const Tensor& input, const ResizeParams& params, std::span<const ResizedAxis> axes) {
    const Shape& shape = input.shape();
    const Strides strides = dense_strides(shape);
    const std::size_t last = axes.back().axis;
    plane_size_ = shape.element_count(axes.front().axis, shape.rank());
    auto resized = axes.begin();
    for (std::size_t axis = resized->axis; axis < last; ++axis) {
      const Ints positions =
          axis == resized->axis ? nearest_positions(params, *resized++) : identity_permutation(shape[axis]);
      rows_ = nested_offsets(rows_, positions, strides[axis]);
    }

    pixel_size_ = shape.element_count(last + 1, shape.rank());
    columns_ = nested_offsets({0}, nearest_positions(params, axes.back()), pixel_size_);
    if (input.dtype() != DataType::String && pixel_size_ * byte_width(input.dtype()) <= kSmallPixelBytes) {
      columns_ = nested_offsets(columns_, identity_permutation(pixel_size_), 1);
      pixel_size_ = 1;
    }
    for (std::int64_t i = 0; i < std::ssize(columns_); ++i) doubles_ = doubles_ && columns_[i] == i / 2;
  }

  void run(const KernelContext& context) const override {
    Tensor& output = context.output();
    context.threads().for_ranges(
        output.element_count() / pixel_size_, pixel_size_, [&](std::int64_t begin, std::int64_t end) {
          dispatch_movable(output.dtype(), [&]<typename T>(const T&) {
            write_pixels(elements_as<T>(context.input(0)), elements_as<T>(output), begin, end);
          });
        });
  }

 private:
  template <typename T>
  void write_pixels(const T* x, T* y, std::int64_t begin, std::int64_t end) const {
    const std::int64_t width = std::ssize(columns_);
    const std::int64_t row_size = width * pixel_size_;
    std::int64_t column = begin % width;
    std::int64_t row = begin / width % std::ssize(rows_);
    std::int64_t plane = begin / width / std::ssize(rows_);
    const T* last_whole_row = nullptr;
    for (; begin < end; column = 0) {
      const std::int64_t count = std::min(width - column, end - begin);
      const T* from = x + plane * plane_size_ + rows_[row];
      T* to = y + begin * pixel_size_;
      if (from == last_whole_row) {
        std::copy_n(to - row_size, count * pixel_size_, to);
      } else {
        write_row(from, to, column, count);
      }
      last_whole_row = count == width ? from : nullptr;
      begin += count;
      if (++row == std::ssize(rows_)) {
        row = 0;
        ++plane;
      }
    }
  }

  template <typename T>
  void write_row(const T* __restrict from, T* __restrict to, std::int64_t first, std::int64_t count) const {
    const std::int64_t* columns = columns_.data() + first;
    const std::int64_t size = pixel_size_;
    if (size > 1) {
      for (std::int64_t i = 0; i < count; ++i) std::copy_n(from + columns[i], size, to + i * size);
    } else if (doubles_ && first % 2 == 0 && count % 2 == 0) {
      from += first / 2;
      for (std::int64_t i = 0; i < count / 2; ++i) to[2 * i] = to[2 * i + 1] = from[i];
    } else {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < count; ++i) to[i] = from[columns[i]];
    }
  }

  /// The elements of the input at one position of the axes outside all resized ones.
  std::int64_t plane_size_;
  /// For each output row of a plane, where its source begins in the input's plane.
  Ints rows_{0};
  /// For each output pixel of a row, where its source begins in the input's row.
  Ints columns_;
  std::int64_t pixel_size_;
  /// Whether a row is its source with each element twice, which vectorizes.
  bool doubles_ = true;
};

}  // namespace

std::shared_ptr<const ResizeMethod> plan_nearest_resize(const KernelContext& context,
                                                        const ResizeParams& params,
                                                        std::span<const ResizedAxis> axes) {
  return std::make_shared<NearestResize>(context.input(0), params, axes);
}

}  // namespace ferrule::detail::cpu
