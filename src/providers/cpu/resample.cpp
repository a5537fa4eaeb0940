#include "ops/resample.hpp"

#include <algorithm>
#include <array>

#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/grid_sample.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/resize.hpp"

namespace ferrule::detail::cpu {
namespace {

/// For each spatial axis, innermost first, the positions of its elements between -1 and 1.
using GridPositions = std::vector<std::vector<double>>;

void prepare_affine_grid(KernelContext& context) {
  const Shape& shape = context.output().shape();
  const bool align_corners = context.attributes().get_flag("align_corners");
  GridPositions& axes = context.set_plan(GridPositions{});
  for (std::size_t axis = shape.rank() - 1; axis-- > 1;) {
    const std::int64_t size = shape[axis];
    // An only element lies in the middle.
    const auto extent = static_cast<double>(align_corners && size > 1 ? size - 1 : size);
    std::vector<double>& positions = axes.emplace_back(size);
    for (std::int64_t i = 0; i < size; ++i) positions[i] = static_cast<double>(2 * i + 1 - size) / extent;
  }
}

template <typename T>
void write_grid_row(const GridPositions& axes, const T* theta, std::int64_t row, T* y) {
  const std::int64_t rank = std::ssize(axes);
  std::array<double, 4> point{};
  for (std::int64_t axis = 1; axis < rank; ++axis) {
    point[axis] = axes[axis][row % std::ssize(axes[axis])];
    row /= std::ssize(axes[axis]);
  }
  point[rank] = 1;
  for (std::int64_t coordinate = 0; coordinate < rank; ++coordinate) {
    const T* factors = theta + (row * rank + coordinate) * (rank + 1);
    const double slope = factors[0];
    double base = 0;
    for (std::int64_t axis = 1; axis <= rank; ++axis) base += factors[axis] * point[axis];
    for (std::int64_t i = 0; i < std::ssize(axes[0]); ++i)
      y[i * rank + coordinate] = static_cast<T>(base + slope * axes[0][i]);
  }
}

void run_affine_grid(const KernelContext& context) {
  const auto& axes = context.plan<GridPositions>();
  Tensor& grid = context.output();
  const std::int64_t row_size = std::ssize(axes[0]) * std::ssize(axes);
  context.threads().for_ranges(
      grid.element_count() / row_size, row_size, [&](std::int64_t begin, std::int64_t end) {
        dispatch(kFloats, grid.dtype(), [&]<typename T>(T) {
          for (std::int64_t row = begin; row < end; ++row)
            write_grid_row(axes, context.input(0).data<T>(), row, grid.data<T>() + row * row_size);
        });
      });
}

/// Both directions walk the spatial tensor in order, as [N, C, H, block, W, block].
void prepare_blocks(KernelContext& context) {
  const BlockParams block = block_params(context.node());
  const bool to_space = context.node().is("DepthToSpace");
  const Shape& deep = to_space ? context.input(0).shape() : context.output().shape();
  const std::int64_t area = block.size * block.size;
  const std::int64_t channels = deep[1] / area;
  const std::int64_t plane = deep[2] * deep[3];
  const std::int64_t channel_step = block.is_block_innermost ? area * plane : plane;
  const std::int64_t pixel_step = block.is_block_innermost ? plane : channels * plane;

  const Shape walk{deep[0], channels, deep[2], block.size, deep[3], block.size};
  const Placement in_space{dense_strides(walk)};
  const Placement in_depth{{deep[1] * plane, channel_step, deep[3], block.size * pixel_step, 1, pixel_step}};
  context.set_plan(to_space ? StridedCopy(walk, in_depth, in_space) : StridedCopy(walk, in_space, in_depth));
}

void run_blocks(const KernelContext& context) {
  context.plan<StridedCopy>().run(context.input(0), context.output(), context.threads());
}

struct CenterCropPadPlan {
  Tensor zero;
  /// Absent if the input is empty.
  std::optional<StridedCopy> copy{};
};

void prepare_center_crop_pad(KernelContext& context) {
  auto& plan = context.set_plan(CenterCropPadPlan{Tensor::zeros(context.output().dtype(), {})});
  if (context.input(0).element_count() == 0) return;
  const Shape& input = context.input(0).shape();
  const Shape& output = context.output().shape();
  Shape kept;
  Placement from{dense_strides(input)};
  Placement to{dense_strides(output)};
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    kept.push_back(std::min(input[axis], output[axis]));
    from.offset += (input[axis] - kept[axis]) / 2 * from.strides[axis];
    to.offset += (output[axis] - kept[axis]) / 2 * to.strides[axis];
  }
  plan.copy.emplace(kept, from, to);
}

void run_center_crop_pad(const KernelContext& context) {
  const auto& plan = context.plan<CenterCropPadPlan>();
  Tensor& output = context.output();
  if (!plan.copy || plan.copy->count() < output.element_count())
    fill_all(plan.zero, output, context.threads());
  if (plan.copy) plan.copy->run(context.input(0), output, context.threads());
}

}  // namespace

void add_resample_kernels(KernelRegistry& registry) {
  add_resize_kernels(registry);
  add_grid_sample_kernel(registry);
  registry.add("AffineGrid", 20, plain_kernel(run_affine_grid, prepare_affine_grid),
               input_types(data_types(kFloats)));
  registry.add("DepthToSpace", 1, plain_kernel(run_blocks, prepare_blocks), check_movable);
  registry.add("SpaceToDepth", 1, plain_kernel(run_blocks, prepare_blocks), check_movable);
  registry.add("CenterCropPad", 18, plain_kernel(run_center_crop_pad, prepare_center_crop_pad),
               check_movable);
}

}  // namespace ferrule::detail::cpu
