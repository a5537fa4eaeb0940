// FusedAttention and PackedAttention. Q, K, V and the output stay in whatever order their axes have.
#include "ops/attention.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/permutation.hpp"
#include "providers/cpu/attention_blocks.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/strided_loop.hpp"

namespace ferrule::detail::cpu {
namespace {

/// An operand as a batch of matrices, broadcast to the result's batch.
struct Matrices {
  Strides batch{};
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t start = 0;
  /// Between the heads that share their keys and values.
  int64_t head_stride = 0;

  Matrices() = default;
  Matrices(const Shape& stored, const Ints& perm)
      : Matrices(stored, broadcast_strides(stored, stored), perm) {}
  Matrices(const Shape& stored, const Strides& strides, const Ints& perm) {
    const Shape shape = permuted(stored, perm);
    batch = permuted(strides, perm);
    rows = shape[shape.rank() - 2];
    columns = shape.back();
    row_stride = batch[shape.rank() - 2];
    column_stride = batch[shape.rank() - 1];
  }

  template <typename T>
  HeadRows<T> heads_at(T* data, int64_t offset) const {
    return {data != nullptr ? data + start + offset : nullptr, head_stride, row_stride};
  }
};

struct Plan {
  Matrices q;
  Matrices k;
  Matrices v;
  Matrices mask;
  Matrices output;
  /// The offsets of Q, K, V and the mask for each group of heads, and those of the output.
  StridedLoop groups;
  StridedLoop output_groups;
  std::optional<BlockAttention> attention;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const KernelSetup& setup, const Microkernels& simd)
      : simd_(simd), params_(attention_params(setup.node())) {}

  std::string name() const override { return "attention"; }

  void prepare(KernelContext& context) const override {
    const std::size_t rank = params_.output_perm.size();
    const Ints from_output = inverse_permutation(params_.output_perm);
    Plan plan;
    plan.q = operand(context, 0);
    plan.k = operand(context, 1);
    plan.v = operand(context, 2);
    plan.output = {context.output().shape(), from_output};
    if (context.has_input(kMaskInput)) {
      const Dims mask = broadcast_dims(Dims(rank, 1), to_dims(context.input(kMaskInput).shape()));
      plan.mask = {to_constants(mask).value(), identity_permutation(rank)};
    }
    const Shape result = permuted(context.output().shape(), from_output);
    // Grouped queries are a last axis of the batch along which K and V broadcast.
    const bool is_grouped = rank > 2 && plan.k.batch[rank - 3] == 0 && plan.v.batch[rank - 3] == 0;
    const Shape batch = std::span(result).first(rank - (is_grouped ? 3 : 2));
    if (is_grouped) {
      for (Matrices* matrices : {&plan.q, &plan.mask, &plan.output})
        matrices->head_stride = matrices->batch[rank - 3];
    }
    plan.groups = {batch, {plan.q.batch, plan.k.batch, plan.v.batch, plan.mask.batch}};
    plan.output_groups = {batch, {plan.output.batch}};
    plan.attention.emplace(context, simd_,
                           AttentionSizes{.groups = plan.groups.count(),
                                          .heads = is_grouped ? result[rank - 3] : 1,
                                          .queries = plan.output.rows,
                                          .max_keys = plan.v.rows,
                                          .depth = plan.q.columns,
                                          .width = plan.v.columns,
                                          .k_step = plan.k.row_stride,
                                          .k_stride = plan.k.column_stride,
                                          .v_stride = plan.v.row_stride,
                                          .mask_step = plan.mask.column_stride},
                           Weighting{.scale = params_.scale,
                                     .zero_blind_rows = params_.zero_nan_rows,
                                     .zero_nan_rows = params_.zero_nan_rows});
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    if (plan.v.rows == 0) {
      std::ranges::fill(context.output().values<float>(), 0.0F);
      return;
    }
    plan.attention->run(context, plan.v.rows, [&](int64_t group) {
      const StridedLoop::Offsets offsets = plan.groups.offsets_at(group);
      return HeadGroup{
          .q = plan.q.heads_at(context.input(0).data<float>(), offsets[0]),
          .k = context.input(1).data<float>() + plan.k.start + offsets[1],
          .v = context.input(2).data<float>() + plan.v.start + offsets[2],
          .keys = plan.v.rows,
          .mask = plan.mask.heads_at(context.optional_data<float>(kMaskInput), offsets[3]),
          .y = plan.output.heads_at(context.output().data<float>(), plan.output_groups.offsets_at(group)[0])};
    });
  }

 private:
  Matrices operand(const KernelContext& context, std::size_t input) const {
    const Shape& shape = context.input(input).shape();
    const int64_t heads = params_.packed_heads;
    if (heads == 0) return {shape, params_.input_perms[input]};
    const int64_t depth = shape[2] / (3 * heads);
    Strides strides = broadcast_strides(shape, shape);
    strides[2] = heads > 1 ? depth : 0;
    strides[3] = 1;
    Matrices third({shape[0], shape[1], heads, depth}, strides, params_.input_perms[input]);
    third.start = static_cast<int64_t>(input) * heads * depth;
    return third;
  }

  const Microkernels& simd_;
  AttentionParams params_;
};

}  // namespace

void add_attention_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const KernelEntry entry{
      [&simd](KernelSetup& setup) { return std::make_unique<AttentionKernel>(setup, simd); },
      input_types({DataType::Float32})};
  registry.add("FusedAttention", kFerruleDomain, 1, entry);
  registry.add("PackedAttention", kFerruleDomain, 1, entry);
}

}  // namespace ferrule::detail::cpu
