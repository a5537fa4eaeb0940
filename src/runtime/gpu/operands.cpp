#include "runtime/gpu/operands.hpp"

#include "ops/matmul.hpp"
#include "ops/permutation.hpp"
#include "ops/reduce.hpp"

namespace ferrule::detail::gpu {
namespace {

/// An operand of `numpy.matmul` as matrices in a batch of `rank - 2` axes.
Strided as_matrices(Place place, Shape shape, std::size_t rank, bool is_left, bool is_transposed) {
  if (shape.rank() == 1)
    return as_matrices(place, is_left ? Shape{1, shape[0]} : Shape{shape[0], 1}, rank, is_left, false);
  Strided matrices{place, broadcast_strides(shape, rank)};
  if (is_transposed) std::swap(matrices.strides[rank - 2], matrices.strides[rank - 1]);
  return matrices;
}

/// Sets `tensor`, and returns its shape.
Shape attention_input(const Plan& plan, const AttentionParams& params, std::size_t input, Strided& tensor) {
  Shape shape = plan.shape(input);
  tensor = {plan.input(input), broadcast_strides(shape, shape.rank())};
  if (params.packed_heads > 0) {
    const std::int64_t depth = shape[2] / (3 * params.packed_heads);
    tensor.place =
        tensor.place.plus(static_cast<std::int64_t>(input) * (shape[2] / 3) * width_of(plan.dtype()));
    tensor.strides = {tensor.strides[0], tensor.strides[1], params.packed_heads > 1 ? depth : 0, 1};
    shape = {shape[0], shape[1], params.packed_heads, depth};
  }
  tensor.strides = permuted(tensor.strides, params.input_perms[input]);
  return permuted(shape, params.input_perms[input]);
}

}  // namespace

MatMulOperands matmul_operands(const Plan& plan) {
  const GemmParams params = gemm_params(plan.node());
  Shape a = plan.shape(0);
  const Shape& b = plan.shape(1);
  const bool transposes_a = params.transpose_a && a.rank() > 1;
  const std::int64_t depth = a[a.rank() - (transposes_a ? 2 : 1)];
  Ints sizes(plan.result().shape().begin(), plan.result().shape().end());
  Strided addend{plan.input(2), broadcast_strides(plan.input(2) ? plan.shape(2) : Shape(), sizes.size())};
  for (Ints* values : {&sizes, &addend.strides}) {
    if (b.rank() == 1) values->push_back(1);
    if (a.rank() == 1) values->insert(values->end() - 1, 1);
  }
  if (b.rank() <= 2 && !transposes_a && !addend.place) {
    // With one matrix on the right, the whole batch is rows.
    sizes = {plan.result().element_count() / sizes.back(), sizes.back()};
    a = {sizes[0], depth};
    addend = {};
  }
  return {sizes, depth, as_matrices(plan.input(0), a, sizes.size(), true, transposes_a),
          as_matrices(plan.input(1), b, sizes.size(), false, params.transpose_b), addend};
}

AttentionOperands::AttentionOperands(const Plan& plan)
    : params(attention_params(plan.node())), rank(params.output_perm.size()) {
  const Ints restored = inverse_permutation(params.output_perm);
  result = {plan.output(), permuted(dense_strides(plan.result().shape()), restored)};
  result_shape = permuted(plan.result().shape(), restored);
  const Shape q_shape = attention_input(plan, params, 0, q);
  const Shape k_shape = attention_input(plan, params, 1, k);
  depth = q_shape.back();
  keys = attention_input(plan, params, 2, v)[rank - 2];
  scores_shape = product_shape = result_shape;
  scores_shape[rank - 1] = keys;
  product_shape[rank - 2] = q_shape[rank - 2];
  product_shape[rank - 1] = k_shape.back();
  mask = {plan.input(kMaskInput),
          plan.input(kMaskInput) ? broadcast_strides(plan.shape(kMaskInput), rank) : Ints(rank)};
}

std::bitset<kMaxRank> reduced_axes(const Plan& plan) {
  if (plan.node().op_type.starts_with("Global")) return std::bitset<kMaxRank>().set() << 2;
  return reduce_params(plan.node(), plan.shape(0).rank(), plan.value(1)).axes;
}

Axes chosen_axes(Shape shape, std::bitset<kMaxRank> chosen, std::span<const Ints> strides) {
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!chosen[axis]) shape[axis] = 1;
  }
  return merged_axes(shape, strides);
}

}  // namespace ferrule::detail::gpu
