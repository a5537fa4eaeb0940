#include <algorithm>

#include "providers/cuda/kernels.hpp"
#include "providers/cuda/matmul.hpp"
#include "providers/cuda/normalization.hpp"
#include "runtime/gpu/operands.hpp"

namespace ferrule::detail::cuda {
namespace {

class AttentionPlanner : AttentionOperands {
 public:
  explicit AttentionPlanner(Plan& plan) : AttentionOperands(plan), plan_(plan), type_(plan.dtype()) {}

  void write() {
    if (keys == 0) return plan_.fill(Tensor::zeros(type_, {}), result_shape.element_count(), plan_.output());
    const bool uses_tensor_cores = type_ == DataType::Float16 || plan_.device().allows_tf32();
    const bool has_kernel = (depth == 32 || depth == 64 || depth == 128) && result_shape.back() == depth;
    if (uses_tensor_cores && has_kernel && k.strides[rank - 2] == 1) return write_fused();
    write_in_parts();
  }

 private:
  void write_fused() {
    const Axes batch = merged_axes(std::span(result_shape).first(rank - 2),
                                   std::array{q.strides, k.strides, v.strides, mask.strides, result.strides});
    const auto rows = [&](const Strided& tensor) { return to_index(tensor.strides[rank - 2]); };
    const Attention args{
        .type = element_of(type_).value(),
        .batches = to_index(count_of(batch)),
        .queries = to_index(result_shape[rank - 2]),
        .keys = to_index(keys),
        .depth = to_index(depth),
        .batch = walk_of<Attention::Count>(batch),
        .row_strides = {rows(q), to_index(k.strides.back()), rows(v), rows(mask), rows(result)},
        .mask_key_stride = to_index(mask.strides.back()),
        .scale = params.scale,
        .zeroes_nan_rows = params.zero_nan_rows};
    plan_.launch(args, [places = std::array{q.place, k.place, v.place, mask.place}, to = result.place](
                           Attention& bound, const Addresses& at) {
      std::ranges::transform(places, bound.operands, at);
      bound.result = at(to);
    });
  }

  /// Two products around a softmax, with the scores in scratch.
  void write_in_parts() {
    const Shape& shape = scores_shape;
    const Operand weights = scratch(type_, shape);
    const Operand product = product_shape == shape ? weights : scratch(type_, product_shape);
    if (depth == 0) {
      plan_.fill(Tensor::zeros(type_, {}), product_shape.element_count(), product.place);
    } else {
      plan_products(plan_, type_, product_shape, depth, q, k, {product.place, dense_strides(product_shape)},
                    params.scale);
    }
    // A mask of float16's lowest number would overflow when a score is added to it.
    const bool widens = mask.place && type_ == DataType::Float16;
    const Operand scores = widens ? scratch(DataType::Float32, shape) : weights;
    if (mask.place)
      plan_.elementwise(std::array{product, plan_.input_operand(kMaskInput)}, {{Function::Add}}, scores);
    Softmax softmax;
    softmax.zeroes_nan_rows = params.zero_nan_rows;
    plan_softmax(plan_, scores.type, shape, {rank - 1, rank}, softmax, scores.place, scores.place);
    if (widens) plan_.elementwise(std::array{scores}, {}, weights);
    plan_products(plan_, type_, result_shape, keys, {weights.place, dense_strides(shape)}, v, result);
  }

  Operand scratch(DataType type, const Shape& shape) const {
    return {plan_.scratch(type, shape.element_count()), type, shape};
  }

  Plan& plan_;
  DataType type_;
};

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  for (const std::string_view type : {"FusedAttention", "PackedAttention"})
    kernels.add(type, [](Plan& plan) { AttentionPlanner(plan).write(); }, check_floats, kFerruleDomain);
}

}  // namespace ferrule::detail::cuda
