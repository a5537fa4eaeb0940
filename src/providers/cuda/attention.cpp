#include "ops/attention.hpp"

#include <algorithm>

#include "ops/permutation.hpp"
#include "providers/cuda/kernels.hpp"
#include "providers/cuda/matmul.hpp"
#include "providers/cuda/normalization.hpp"

namespace ferrule::detail::cuda {
namespace {

/// The operands in the order of their logical axes, with a stride of 0 where they broadcast.
class AttentionPlanner {
 public:
  explicit AttentionPlanner(Plan& plan)
      : plan_(plan),
        params_(attention_params(plan.node())),
        type_(plan.dtype()),
        rank_(params_.output_perm.size()) {
    const Ints restored = inverse_permutation(params_.output_perm);
    result_shape_ = permuted(plan.result().shape(), restored);
    result_ = {plan.output(), permuted(dense_strides(plan.result().shape()), restored)};
    Shape q_shape;
    Shape k_shape;
    Shape v_shape;
    std::tie(q_, q_shape) = operand(0);
    std::tie(k_, k_shape) = operand(1);
    std::tie(v_, v_shape) = operand(2);
    depth_ = q_shape.back();
    keys_ = v_shape[rank_ - 2];
    // A mask may broadcast one query or one key to many, so the product can be smaller than the scores.
    product_shape_ = result_shape_;
    product_shape_[rank_ - 2] = q_shape[rank_ - 2];
    product_shape_[rank_ - 1] = k_shape.back();
    mask_ = {plan.input(kMaskInput),
             plan.input(kMaskInput) ? broadcast_strides(plan.shape(kMaskInput), rank_) : Ints(rank_)};
  }

  void write() {
    if (keys_ == 0)
      return plan_fill(plan_, Tensor::zeros(type_, {}), result_shape_.element_count(), plan_.output());
    const bool uses_tensor_cores = type_ == DataType::Float16 || plan_.device().allows_tf32();
    const bool has_kernel = (depth_ == 32 || depth_ == 64 || depth_ == 128) && result_shape_.back() == depth_;
    if (uses_tensor_cores && has_kernel && k_.strides[rank_ - 2] == 1) return write_fused();
    write_in_parts();
  }

 private:
  std::pair<Strided, Shape> operand(std::size_t input) const {
    Shape shape = plan_.shape(input);
    Strided tensor{plan_.input(input), broadcast_strides(shape, shape.rank())};
    if (params_.packed_heads > 0) {
      const std::int64_t depth = shape[2] / (3 * params_.packed_heads);
      tensor.place = tensor.place.plus(static_cast<std::int64_t>(input) * (shape[2] / 3) * width_of(type_));
      tensor.strides = {tensor.strides[0], tensor.strides[1], params_.packed_heads > 1 ? depth : 0, 1};
      shape = {shape[0], shape[1], params_.packed_heads, depth};
    }
    const Ints& perm = params_.input_perms[input];
    return {{tensor.place, permuted(tensor.strides, perm)}, permuted(shape, perm)};
  }

  void write_fused() {
    const Axes batch =
        merged_axes(std::span(result_shape_).first(rank_ - 2),
                    std::array{q_.strides, k_.strides, v_.strides, mask_.strides, result_.strides});
    const auto rows = [&](const Strided& tensor) { return to_index(tensor.strides[rank_ - 2]); };
    const Attention args{
        .type = element_of(type_).value(),
        .batches = to_index(count_of(batch)),
        .queries = to_index(result_shape_[rank_ - 2]),
        .keys = to_index(keys_),
        .depth = to_index(depth_),
        .batch = walk_of<Attention::Count>(batch),
        .row_strides = {rows(q_), to_index(k_.strides.back()), rows(v_), rows(mask_), rows(result_)},
        .mask_key_stride = to_index(mask_.strides.back()),
        .scale = params_.scale,
        .zeroes_nan_rows = params_.zero_nan_rows};
    plan_.launch(args, [places = std::array{q_.place, k_.place, v_.place, mask_.place},
                        result = result_.place](Attention& bound, const Addresses& at) {
      std::ranges::transform(places, bound.operands, at);
      bound.result = at(result);
    });
  }

  /// Two products around a softmax, with the scores in scratch.
  void write_in_parts() {
    Shape shape = result_shape_;
    shape[rank_ - 1] = keys_;
    const Operand weights = scratch(type_, shape);
    const Operand product = product_shape_ == shape ? weights : scratch(type_, product_shape_);
    if (depth_ == 0) {
      plan_fill(plan_, Tensor::zeros(type_, {}), product_shape_.element_count(), product.place);
    } else {
      plan_products(plan_, type_, product_shape_, depth_, q_, k_,
                    {product.place, dense_strides(product_shape_)}, params_.scale);
    }
    // A mask of float16's lowest number would overflow when a score is added to it.
    const bool widens = mask_.place && type_ == DataType::Float16;
    const Operand scores = widens ? scratch(DataType::Float32, shape) : weights;
    if (mask_.place)
      plan_elementwise(plan_, std::array{product, input_operand(plan_, kMaskInput)}, {{Function::Add}},
                       scores);
    Softmax softmax;
    softmax.zeroes_nan_rows = params_.zero_nan_rows;
    plan_softmax(plan_, scores.type, shape, {rank_ - 1, rank_}, softmax, scores.place, scores.place);
    if (widens) plan_elementwise(plan_, std::array{scores}, {}, weights);
    plan_products(plan_, type_, result_shape_, keys_, {weights.place, dense_strides(shape)}, v_, result_);
  }

  Operand scratch(DataType type, const Shape& shape) const {
    return {plan_.scratch(type, shape.element_count()), type, shape};
  }

  Plan& plan_;
  AttentionParams params_;
  DataType type_;
  std::size_t rank_;
  Shape result_shape_;
  Shape product_shape_;
  Strided q_;
  Strided k_;
  Strided v_;
  Strided mask_;
  Strided result_;
  std::int64_t depth_ = 0;
  std::int64_t keys_ = 0;
};

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  for (const std::string_view type : {"FusedAttention", "PackedAttention"})
    kernels.add(type, [](Plan& plan) { AttentionPlanner(plan).write(); }, check_floats, kFerruleDomain);
}

}  // namespace ferrule::detail::cuda
