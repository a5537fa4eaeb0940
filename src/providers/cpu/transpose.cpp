// If the innermost axis stays, a Transpose copies runs. If it moves, the tensor is a batch of matrices whose
// columns are the input's innermost axis and whose rows are the output's, and those are turned in blocks.
#include <algorithm>
#include <type_traits>
#include <variant>

#include "base/arithmetic.hpp"
#include "ops/movement.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/movement.hpp"

namespace ferrule::detail::cpu {
namespace {

/// A block of floats and its transpose fill a first-level cache of 32 KB.
constexpr std::int64_t kBlockSide = 64;

/// A smaller matrix does not repay the cost of starting a block.
constexpr std::int64_t kMinMatrixArea = 64;

/// The output's axes with their strides in the input, without those of size 1 and with neighbours merged.
struct MergedAxes {
  Shape shape;
  Strides strides{};
};

MergedAxes merge_axes(const Shape& input, const Ints& permutation) {
  const Strides dense = dense_strides(input);
  MergedAxes axes;
  for (const std::int64_t axis : permutation) {
    if (input[axis] == 1) continue;
    const std::size_t rank = axes.shape.rank();
    if (rank > 0 && axes.strides[rank - 1] == dense[axis] * input[axis]) {
      axes.shape[rank - 1] *= input[axis];
    } else {
      axes.shape.push_back(input[axis]);
    }
    axes.strides[axes.shape.rank() - 1] = dense[axis];
  }
  return axes;
}

/// `y[c * y_stride + r] = x[r * x_stride + c]`.
struct Matrix {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t x_stride;
  std::int64_t y_stride;
};

struct BlockPlan {
  Matrix whole;
  std::int64_t block_rows;
  std::int64_t block_columns;
  /// Follows each block's place in the input and in the output, its first row and its first column.
  StridedLoop blocks;
};

using Plan = std::variant<StridedCopy, BlockPlan>;

BlockPlan plan_blocks(const MergedAxes& axes, std::size_t column_axis) {
  const std::size_t row_axis = axes.shape.rank() - 1;
  Strides x = axes.strides;
  Strides y = dense_strides(axes.shape);
  const Matrix whole{axes.shape[row_axis], axes.shape[column_axis], x[row_axis], y[column_axis]};
  // A narrow matrix gets long blocks, so that all have about the same area.
  const auto side = [](std::int64_t across) {
    return kBlockSide * (kBlockSide / std::min(across, kBlockSide));
  };
  const std::int64_t block_rows = std::min(whole.rows, side(whole.columns));
  const std::int64_t block_columns = std::min(whole.columns, side(whole.rows));

  Shape counts = axes.shape;
  const auto cut = [&](std::size_t axis, std::int64_t size) {
    counts[axis] = ceil_div(counts[axis], size);
    x[axis] *= size;
    y[axis] *= size;
    Strides position{};
    position[axis] = size;
    return position;
  };
  const Strides first_row = cut(row_axis, block_rows);
  const Strides first_column = cut(column_axis, block_columns);
  return {whole, block_rows, block_columns, StridedLoop(counts, {x, y, first_row, first_column})};
}

Plan plan_transpose(const MergedAxes& axes) {
  const auto column_axis =
      static_cast<std::size_t>(std::ranges::find(axes.strides, 1) - axes.strides.begin());
  if (column_axis + 1 < axes.shape.rank() && axes.shape[column_axis] * axes.shape.back() >= kMinMatrixArea) {
    return plan_blocks(axes, column_axis);
  }
  return StridedCopy(axes.shape, {axes.strides}, {dense_strides(axes.shape)});
}

/// Planes to pixels. With the number of channels known, the compiler turns this into shuffles.
template <std::int64_t kChannels, typename T>
void interleave(const T* __restrict x, std::int64_t x_stride, T* __restrict y, std::int64_t pixels) {
  for (std::int64_t i = 0; i < pixels; ++i) {
    for (std::int64_t c = 0; c < kChannels; ++c) y[i * kChannels + c] = x[c * x_stride + i];
  }
}

template <std::int64_t kChannels, typename T>
void deinterleave(const T* __restrict x, T* __restrict y, std::int64_t y_stride, std::int64_t pixels) {
  for (std::int64_t i = 0; i < pixels; ++i) {
    for (std::int64_t c = 0; c < kChannels; ++c) y[c * y_stride + i] = x[i * kChannels + c];
  }
}

// The baseline of x86 cannot shuffle bytes freely, so those loops stay scalar for three channels of bytes.
// But it can interleave the two halves of an array, which doubles each position modulo the last. For 96
// bytes, five rounds of that take 3 * i + c to 32 * c + i.
constexpr std::int64_t kRifflePixels = 32;
using Riffle = std::array<std::uint8_t, 3 * kRifflePixels>;
constexpr int kRiffleRounds = 5;

/// Returns how many of the pixels it has done.
std::int64_t deinterleave_colours(const std::uint8_t* x, std::uint8_t* y, std::int64_t y_stride,
                                  std::int64_t pixels) {
  constexpr std::int64_t kHalf = 3 * kRifflePixels / 2;
  std::int64_t done = 0;
  for (; done + kRifflePixels <= pixels; done += kRifflePixels) {
    Riffle bytes;
    std::copy_n(x + 3 * done, bytes.size(), bytes.begin());
#pragma GCC unroll 5
    for (int round = 0; round < kRiffleRounds; ++round)
      interleave<2>(Riffle(bytes).data(), kHalf, bytes.data(), kHalf);
    for (std::int64_t c = 0; c < 3; ++c)
      std::copy_n(&bytes[c * kRifflePixels], kRifflePixels, y + c * y_stride + done);
  }
  return done;
}

/// Does the work if one side is dense pixels of `kChannels`, too narrow for the vector kernel's tiles.
template <std::int64_t kChannels, typename T>
bool transpose_pixels(const T* x, T* y, const Matrix& block) {
  if (block.rows == kChannels && block.y_stride == kChannels) {
    interleave<kChannels>(x, block.x_stride, y, block.columns);
    return true;
  }
  if (block.columns == kChannels && block.x_stride == kChannels) {
    std::int64_t done = 0;
    if constexpr (kChannels == 3 && sizeof(T) == 1)
      done = deinterleave_colours(x, y, block.y_stride, block.rows);
    deinterleave<kChannels>(x + done * kChannels, y + done, block.y_stride, block.rows - done);
    return true;
  }
  return false;
}

template <typename T>
void transpose_block(const Microkernels& simd, const T* x, T* y, const Matrix block) {
  if constexpr (std::is_integral_v<T>) {
    if (transpose_pixels<2>(x, y, block) || transpose_pixels<3>(x, y, block) ||
        transpose_pixels<4>(x, y, block))
      return;
  }
  if constexpr (sizeof(T) == sizeof(float)) {
    simd.transpose(reinterpret_cast<const float*>(x), block.x_stride, reinterpret_cast<float*>(y),
                   block.y_stride, block.rows, block.columns);
  } else {
    for (std::int64_t c = 0; c < block.columns; ++c) {
#pragma GCC unroll 4
      for (std::int64_t r = 0; r < block.rows; ++r) y[c * block.y_stride + r] = x[r * block.x_stride + c];
    }
  }
}

template <typename T>
void transpose_blocks(const Microkernels& simd, const BlockPlan& plan, const T* x, T* y, std::int64_t begin,
                      std::int64_t end) {
  const StridedLoop::Offsets& steps = plan.blocks.run_steps();
  plan.blocks.for_each_run(begin, end, [&](std::int64_t, StridedLoop::Offsets at, std::int64_t length) {
    for (std::int64_t i = 0; i < length; ++i) {
      Matrix block = plan.whole;
      block.rows = std::min(plan.block_rows, block.rows - at[2]);
      block.columns = std::min(plan.block_columns, block.columns - at[3]);
      transpose_block(simd, x + at[0], y + at[1], block);
      std::ranges::transform(at, steps, at.begin(), std::plus());
    }
  });
}

class TransposeKernel final : public Kernel {
 public:
  explicit TransposeKernel(const Microkernels& simd) : simd_(simd) {}

  void prepare(KernelContext& context) const override {
    const Shape& input = context.input(0).shape();
    context.set_plan(plan_transpose(merge_axes(input, transpose_permutation(context.node(), input.rank()))));
  }

  void run(const KernelContext& context) const override {
    const Tensor& x = context.input(0);
    Tensor& y = context.output();
    if (const auto* copy = std::get_if<StridedCopy>(&context.plan<Plan>()))
      return copy->run(x, y, context.threads());

    const auto& plan = std::get<BlockPlan>(context.plan<Plan>());
    const auto run_blocks = [&](std::int64_t begin, std::int64_t end) {
      dispatch_movable(x.dtype(), [&]<typename T>(const T&) {
        transpose_blocks(simd_, plan, elements_as<T>(x), elements_as<T>(y), begin, end);
      });
    };
    context.threads().for_ranges(plan.blocks.count(), plan.block_rows * plan.block_columns, run_blocks);
  }

 private:
  const Microkernels& simd_;
};

}  // namespace

void add_transpose_kernels(KernelRegistry& registry, const Microkernels& simd) {
  registry.add(
      "Transpose", 1, [&simd](KernelSetup&) { return std::make_unique<TransposeKernel>(simd); },
      check_movable);
}

}  // namespace ferrule::detail::cpu
