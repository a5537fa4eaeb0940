#include "runtime/gpu/movement.hpp"

#include <algorithm>

#include "ops/float_constants.hpp"
#include "ops/generator.hpp"
#include "ops/indexing.hpp"
#include "ops/permutation.hpp"

namespace ferrule::detail::gpu {
namespace {

void copy_to_output(Plan& plan, const Strided& from) {
  plan.copy_dense(plan.dtype(), plan.result().shape(), from, plan.output());
}

void write_view(Plan& plan) { copy_to_output(plan, {plan.input(0), dense_strides(plan.result().shape())}); }

void write_transpose(Plan& plan) {
  const Ints perm = transpose_permutation(plan.node(), plan.shape(0).rank());
  copy_to_output(plan, {plan.input(0), permuted(dense_strides(plan.shape(0)), perm)});
}

void write_expand(Plan& plan) {
  copy_to_output(plan, {plan.input(0), broadcast_strides(plan.shape(0), plan.result().shape().rank())});
}

void write_slice(Plan& plan) {
  const auto ranges =
      slice_ranges(plan.node(), plan.shape(0), {plan.value(1), plan.value(2), plan.value(3), plan.value(4)});
  Strided from{plan.input(0), dense_strides(plan.shape(0))};
  for (std::size_t axis = 0; axis < from.strides.size(); ++axis) {
    from.place = from.place.plus(ranges[axis].start * from.strides[axis] * width_of(plan.dtype()));
    from.strides[axis] *= ranges[axis].step;
  }
  copy_to_output(plan, from);
}

void write_concat(Plan& plan) {
  const std::size_t axis = concat_axis(plan.node(), plan.shape(0).rank());
  Strided to{plan.output(), dense_strides(plan.result().shape())};
  for (std::size_t i = 0; i < plan.context().input_count(); ++i) {
    plan.copy(plan.dtype(), plan.shape(i), {plan.input(i), dense_strides(plan.shape(i))}, to);
    to.place = to.place.plus(plan.shape(i)[axis] * to.strides[axis] * width_of(plan.dtype()));
  }
}

void write_split(Plan& plan) {
  const std::size_t axis = split_axis(plan.node(), plan.shape(0).rank());
  Strided from{plan.input(0), dense_strides(plan.shape(0))};
  for (std::size_t i = 0; i < plan.context().output_count(); ++i) {
    const Shape& part = plan.result(i).shape();
    plan.copy_dense(plan.dtype(), part, from, plan.output(i));
    from.place = from.place.plus(part[axis] * from.strides[axis] * width_of(plan.dtype()));
  }
}

/// A tiling is a wrapping pad at the end of each axis.
void write_tile(Plan& plan) {
  const Shape& shape = plan.shape(0);
  plan.pad({shape,
            {plan.input(0), dense_strides(shape)},
            Ints(shape.rank()),
            plan.result_operand(),
            PadMode::Wrap});
}

void write_pad(Plan& plan) {
  const std::size_t rank = plan.shape(0).rank();
  const PadParams params = pad_params(plan.node(), rank, plan.value(1), plan.value(3));
  PaddedCopy copy{
      .sizes = plan.shape(0),
      .from = {plan.input(0), dense_strides(plan.shape(0))},
      .before = Ints(params.before.begin(), params.before.begin() + static_cast<std::ptrdiff_t>(rank)),
      .to = plan.result_operand(),
      .mode = params.mode,
      .fill = plan.input(2)};
  for (std::size_t axis = 0; axis < rank && params.mode != PadMode::Constant; ++axis) {
    const std::int64_t removed = -std::min<std::int64_t>(copy.before[axis], 0);
    copy.from.place = copy.from.place.plus(removed * copy.from.strides[axis] * width_of(plan.dtype()));
    copy.sizes[axis] -= removed - std::min<std::int64_t>(params.after[axis], 0);
    copy.before[axis] += removed;
  }
  if (params.value != 0) copy.constant = float_tensor({params.value}, plan.dtype(), {});
  plan.pad(copy);
}

void write_constant_of_shape(Plan& plan) {
  plan.fill(constant_of_shape_value(plan.node()), plan.result().element_count(), plan.output());
}

void write_gather(Plan& plan) {
  plan.gather(plan.input_operand(0), gather_axis(plan.node(), plan.shape(0).rank()), plan.input_operand(1),
              plan.output());
}

constexpr auto kMovements = std::to_array<MovementKernel>({
    {"Identity", write_view},
    {"Reshape", write_view},
    {"Flatten", write_view},
    {"Squeeze", write_view},
    {"Unsqueeze", write_view},
    {"Transpose", write_transpose},
    {"Expand", write_expand},
    {"Slice", write_slice},
    {"Concat", write_concat},
    {"Split", write_split},
    {"Tile", write_tile},
    {"Pad", write_pad},
    {"ConstantOfShape", write_constant_of_shape},
    {"Gather", write_gather},
});

}  // namespace

std::span<const MovementKernel> movement_kernels() { return kMovements; }

}  // namespace ferrule::detail::gpu
