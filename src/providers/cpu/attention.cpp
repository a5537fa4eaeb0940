// Attention in tiles with a running softmax: the scores of a block of queries and a block of keys never leave
// the cache. Q, K, V and the output are read and written in place, in whatever order their axes have.
#include "ops/attention.hpp"

#include <algorithm>

#include "ir/shape_context.hpp"
#include "ops/permutation.hpp"
#include "providers/cpu/gemm.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/strided_loop.hpp"

namespace ferrule::detail::cpu {
namespace {

// A block of scores of this size, with the keys and values under it, fits in the second-level cache.
constexpr int64_t kQueryBlock = 8 * kTileRows;
constexpr int64_t kKeyBlock = 256;

/// An operand as a batch of matrices, broadcast to the result's batch.
struct Matrices {
  Strides batch{};
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t start = 0;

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
};

struct Plan {
  Matrices q;
  Matrices k;
  Matrices v;
  Matrices mask;
  Matrices output;
  /// The offsets of Q, K, V and the mask for each head, and those of the output.
  StridedLoop heads;
  StridedLoop output_heads;
  int64_t query_blocks = 0;
  int64_t result_width = 0;
  int64_t score_stride = 0;

  // One thread's scratch, in floats from its start.
  int64_t packed_values = 0;
  int64_t scores = 0;
  int64_t results = 0;
  int64_t maxima = 0;
  int64_t sums = 0;
  int64_t thread_size = 0;
  std::size_t scratch = 0;
  /// For each thread, the offsets of the keys and values that it has packed.
  std::size_t packed_offsets = 0;
};

using PackedOffsets = std::array<int64_t, 2>;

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
    const Shape batch = std::span(result).first(rank - 2);
    plan.heads = {batch, {plan.q.batch, plan.k.batch, plan.v.batch, plan.mask.batch}};
    plan.output_heads = {batch, {plan.output.batch}};
    plan.query_blocks = ceil_div(plan.output.rows, kQueryBlock);
    lay_out_scratch(context, plan);
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    if (plan.v.rows == 0) {
      std::ranges::fill(context.output().values<float>(), 0.0F);
      return;
    }
    auto* packed = context.scratch<PackedOffsets>(plan.packed_offsets);
    std::fill_n(packed, context.threads().count(), PackedOffsets{-1, -1});
    context.threads().for_each(plan.heads.count() * plan.query_blocks, [&](int64_t task, std::size_t thread) {
      const int64_t head = task / plan.query_blocks;
      const StridedLoop::Offsets offsets = plan.heads.offsets_at(head);
      float* scratch = context.scratch<float>(plan.scratch) + static_cast<int64_t>(thread) * plan.thread_size;
      // A thread's tasks are mostly neighbours, so it packs each head about once.
      if (packed[thread] != PackedOffsets{offsets[1], offsets[2]}) {
        pack_head(plan, context.input(1).data<float>() + plan.k.start + offsets[1],
                  context.input(2).data<float>() + plan.v.start + offsets[2], scratch);
        packed[thread] = {offsets[1], offsets[2]};
      }
      const int64_t block = task % plan.query_blocks;
      const int64_t first = plan.output.rows * block / plan.query_blocks;
      const int64_t rows = plan.output.rows * (block + 1) / plan.query_blocks - first;
      const auto* mask = context.optional_data<float>(kMaskInput);
      attend(plan, context.input(0).data<float>() + offsets[0] + first * plan.q.row_stride,
             mask != nullptr ? mask + offsets[3] + first * plan.mask.row_stride : nullptr, rows, scratch);
      normalize(plan, scratch, rows,
                context.output().data<float>() + plan.output_heads.offsets_at(head)[0] +
                    first * plan.output.row_stride);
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

  void lay_out_scratch(KernelContext& context, Plan& plan) const {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    const int64_t keys = plan.v.rows;
    plan.result_width = round_up(plan.v.columns, simd_.lanes);
    // The extra line keeps the rows of a tile out of one cache set.
    plan.score_stride = round_up(std::min(keys, kKeyBlock), kLine) + kLine;
    const auto take = [&](int64_t count) {
      return std::exchange(plan.thread_size, round_up(checked_add(plan.thread_size, count), kLine));
    };
    take(packed_size(simd_, plan.q.columns, keys));
    plan.packed_values = take(packed_size(simd_, keys, plan.v.columns));
    plan.scores = take(kQueryBlock * plan.score_stride);
    plan.results = take(kQueryBlock * plan.result_width);
    plan.maxima = take(kQueryBlock);
    plan.sums = take(kQueryBlock * simd_.lanes);
    const auto threads = static_cast<int64_t>(context.threads().count());
    plan.scratch = context.reserve_scratch<float>(checked_mul(plan.thread_size, threads));
    plan.packed_offsets = context.reserve_scratch<PackedOffsets>(threads);
  }

  void pack_head(const Plan& plan, const float* k, const float* v, float* scratch) const {
    const int64_t keys = plan.v.rows;
    pack(simd_, {k, plan.q.columns, keys, plan.k.row_stride, plan.k.column_stride}, scratch);
    for (int64_t key = 0; key < keys; key += kKeyBlock) {
      pack(simd_,
           {v + key * plan.v.row_stride, std::min(kKeyBlock, keys - key), plan.v.columns, plan.v.row_stride,
            1},
           scratch + plan.packed_values + packed_size(simd_, key, plan.v.columns));
    }
  }

  /// Leaves the weighted sums of the values, and the sums of the weights, in the scratch.
  void attend(const Plan& plan, const float* q, const float* mask, int64_t rows, float* scratch) const {
    const int64_t depth = plan.q.columns;
    float* scores = scratch + plan.scores;
    for (int64_t key = 0; key < plan.v.rows; key += kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, plan.v.rows - key);
      multiply(simd_, {.a = {.data = q, .stride = plan.q.row_stride},
                       .rows = rows,
                       .b = {scratch + key * depth, depth, round_up(keys, simd_.lanes)},
                       .c = scores,
                       .c_stride = plan.score_stride});
      simd_.softmax_block({.scores = scores,
                           .score_stride = plan.score_stride,
                           .rows = rows,
                           .columns = keys,
                           .scale = params_.scale,
                           .mask = mask != nullptr ? mask + key * plan.mask.column_stride : nullptr,
                           .mask_stride = plan.mask.row_stride,
                           .mask_step = plan.mask.column_stride,
                           .is_first = key == 0,
                           .maxima = scratch + plan.maxima,
                           .sums = scratch + plan.sums,
                           .results = scratch + plan.results,
                           .result_width = plan.result_width});
      multiply(simd_, {.a = {.data = scores, .stride = plan.score_stride},
                       .rows = rows,
                       .b = {scratch + plan.packed_values + packed_size(simd_, key, plan.v.columns), keys,
                             plan.result_width},
                       .c = scratch + plan.results,
                       .c_stride = plan.result_width,
                       .accumulate = key > 0});
    }
  }

  void normalize(const Plan& plan, const float* scratch, int64_t rows, float* y) const {
    for (int64_t row = 0; row < rows; ++row, y += plan.output.row_stride) {
      const float sum = simd_.sum(scratch + plan.sums + row * simd_.lanes, simd_.lanes);
      const float factor = 1 / sum;
      if (sum > 0 || !params_.zero_nan_rows) {
        simd_.binary(BinaryOp::Mul, scratch + plan.results + row * plan.result_width, 1, &factor, 0, y,
                     plan.v.columns);
      } else {
        std::fill_n(y, plan.v.columns, 0.0F);
      }
    }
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
