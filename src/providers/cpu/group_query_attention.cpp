// GroupQueryAttention: rotates the new queries and keys, appends keys and values to the cache, and attends.
#include "ops/contrib/group_query_attention.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "providers/cpu/attention_blocks.hpp"
#include "providers/cpu/rotation.hpp"
#include "providers/cpu/strided_loop.hpp"
#include "providers/cpu/transformer.hpp"
#include "runtime/updating_kernel.hpp"

namespace ferrule::detail::cpu {
namespace {

using enum GroupQueryParams::Input;
using enum GroupQueryParams::Output;

struct Sizes {
  int64_t batch;
  int64_t tokens;
  int64_t head;
  int64_t total;
  int64_t past_capacity;
  int64_t capacity;
  /// The queries are the start of their sequences, and padded on the right.
  bool is_prompt;
  bool has_new_keys;
  /// No new cache is needed.
  bool attends_to_past;
};

struct Plan {
  Sizes sizes;
  BlockAttention attention;
  Strides bias_strides{};
  // Places in the scratch: for the rotated queries, the sinks of a smooth softmax, and a cache that is no
  // output.
  std::size_t queries = 0;
  std::size_t zero_sinks = 0;
  std::array<std::size_t, 2> cache{};
};

/// What a step does to one sequence of the batch.
struct Sequence {
  /// The place of its first new token, and how many of the new tokens are rotated and stored.
  int64_t position;
  int64_t added;
  /// The rows of the past cache that stay, and those of the present one that are attended to.
  int64_t kept;
  int64_t length;
};

/// One run of the kernel.
class DecodingStep {
 public:
  DecodingStep(const KernelContext& context, const GroupQueryParams& params)
      : context_(context), params_(params), plan_(context.plan<Plan>()), sizes_(plan_.sizes) {
    if (!params.rotates) return;
    rotation_ = {.cos = context.input(kCos).data<float>(),
                 .sin = context.input(kSin).data<float>(),
                 .positions = context.input(kCos).shape()[0],
                 .pairs = context.input(kCos).shape()[1],
                 .is_interleaved = params.is_interleaved};
  }

  void run() const {
    int64_t longest = 0;
    for (int64_t item = 0; item < sizes_.batch; ++item) longest = std::max(longest, sequence(item).length);
    for (std::size_t which = 0; which < 2 && !sizes_.attends_to_past; ++which) keep_past(which);
    context_.threads().for_ranges(sizes_.batch * sizes_.tokens, params_.query_heads * sizes_.head,
                                  [&](int64_t begin, int64_t end) {
                                    for (int64_t token = begin; token < end; ++token) add_token(token);
                                  });
    const float* sinks = find_sinks();
    plan_.attention.run(context_, longest, [&](int64_t group) { return head_group(group, sinks); });
  }

 private:
  Sequence sequence(int64_t item) const {
    const int64_t length = int64_t{context_.input(kLastIndices).data<std::int32_t>()[item]} + 1;
    const auto* counts = context_.optional_data<std::int32_t>(kQueryCounts);
    const int64_t added = counts != nullptr ? counts[item] : sizes_.tokens;
    if (added < 0 || added > sizes_.tokens)
      fail(ErrorCode::InvalidArgument, "'query_seqlens' has {}, but there are {} tokens", added,
           sizes_.tokens);
    const int64_t position = sizes_.is_prompt ? 0 : length - added;
    const int64_t kept = sizes_.has_new_keys ? position : length;
    if (length < 1 || position < 0) {
      fail(ErrorCode::InvalidArgument, "'seqlens_k' has {}, which leaves no room for {} new tokens",
           length - 1, added);
    }
    if (kept > sizes_.past_capacity ||
        length > (context_.has_input(kBias) ? sizes_.total : sizes_.capacity)) {
      fail(ErrorCode::InvalidArgument,
           "'seqlens_k' has {}, which is too much for a past cache of {} and a 'total_sequence_length' of {}",
           length - 1, sizes_.past_capacity, sizes_.total);
    }
    return {position, added, kept, sizes_.is_prompt ? std::min(length, sizes_.tokens) : length};
  }

  /// The keys (0) or the values (1) of one head, counted through the batch.
  float* cache(std::size_t which, int64_t head) const {
    float* start = context_.has_output(kPresentKey) ? context_.output(kPresentKey + which).data<float>()
                                                    : context_.scratch<float>(plan_.cache[which]);
    return start + head * sizes_.capacity * sizes_.head;
  }

  const float* attended(std::size_t which, int64_t head) const {
    if (!sizes_.attends_to_past) return cache(which, head);
    return context_.input(kPastKey + which).data<float>() + head * sizes_.past_capacity * sizes_.head;
  }

  void keep_past(std::size_t which) const {
    const auto* past = context_.optional_data<float>(kPastKey + which);
    if (past == cache(which, 0) && sizes_.past_capacity == sizes_.capacity) return;
    const int64_t count = sizes_.capacity * sizes_.head;
    context_.threads().for_ranges(sizes_.batch * params_.key_heads, count, [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) {
        float* rest = std::copy_n(past + head * sizes_.past_capacity * sizes_.head,
                                  sequence(head / params_.key_heads).kept * sizes_.head, cache(which, head));
        std::fill(rest, cache(which, head) + count, 0.0F);
      }
    });
  }

  /// The heads of a token, counted through the batch, in `kQuery`, `kKey` or `kValue`.
  const float* heads_of(std::size_t input, int64_t token) const {
    const Tensor& tensor = context_.input(params_.is_packed ? std::size_t{kQuery} : input);
    const int64_t before =
        input == kQuery ? 0 : params_.query_heads + (input == kValue ? params_.key_heads : 0);
    return tensor.data<float>() + token * tensor.shape()[2] + (params_.is_packed ? before * sizes_.head : 0);
  }

  float* rotated_queries(int64_t token) const {
    return context_.scratch<float>(plan_.queries) + token * params_.query_heads * sizes_.head;
  }

  void add_token(int64_t token) const {
    const int64_t size = sizes_.head;
    const int64_t item = token / sizes_.tokens;
    const int64_t index = token % sizes_.tokens;
    const Sequence state = sequence(item);
    if (index >= state.added) {
      if (params_.rotates) std::fill_n(rotated_queries(token), params_.query_heads * size, 0.0F);
      return;
    }
    int64_t position = state.position + index;
    if (const auto* given = context_.optional_data<int64_t>(kPositions); given != nullptr && params_.rotates)
      position = sizes_.is_prompt ? checked_add(given[0], index) : given[token];
    for (int64_t head = 0; params_.rotates && head < params_.query_heads; ++head)
      rotation_.apply(position, heads_of(kQuery, token) + head * size, rotated_queries(token) + head * size,
                      size);
    for (int64_t head = 0; sizes_.has_new_keys && head < params_.key_heads; ++head) {
      const auto place = [&](std::size_t which) {
        return cache(which, item * params_.key_heads + head) + (state.position + index) * size;
      };
      if (params_.rotates) {
        rotation_.apply(position, heads_of(kKey, token) + head * size, place(0), size);
      } else {
        std::copy_n(heads_of(kKey, token) + head * size, size, place(0));
      }
      std::copy_n(heads_of(kValue, token) + head * size, size, place(1));
    }
  }

  const float* find_sinks() const {
    if (context_.has_input(kSinks) || !params_.is_smooth) return context_.optional_data<float>(kSinks);
    auto* zeros = context_.scratch<float>(plan_.zero_sinks);
    std::fill_n(zeros, params_.query_heads, 0.0F);
    return zeros;
  }

  HeadGroup head_group(int64_t group, const float* sinks) const {
    const int64_t size = sizes_.head;
    const int64_t item = group / params_.key_heads;
    const int64_t head = group % params_.key_heads * (params_.query_heads / params_.key_heads);
    const int64_t token = item * sizes_.tokens;
    const int64_t width = params_.query_heads * size;
    const Sequence state = sequence(item);
    const auto* bias = context_.optional_data<float>(kBias);
    const Strides& strides = plan_.bias_strides;
    return {.q = {(params_.rotates ? rotated_queries(token) : heads_of(kQuery, token)) + head * size, size,
                  params_.rotates ? width : params_.heads_in_query() * size},
            .k = attended(0, group),
            .v = attended(1, group),
            .keys = state.length,
            .mask = {bias != nullptr ? bias + item * strides[0] + head * strides[1] : nullptr, strides[1],
                     strides[2]},
            .y = {context_.output().data<float>() + token * width + head * size, size, width},
            .position = state.position,
            .sinks = sinks != nullptr ? sinks + head : nullptr};
  }

  const KernelContext& context_;
  const GroupQueryParams& params_;
  const Plan& plan_;
  const Sizes& sizes_;
  Rotation rotation_;
};

class GroupQueryKernel final : public UpdatingKernel {
 public:
  GroupQueryKernel(const Node& node, const Microkernels& simd)
      : simd_(simd), params_(group_query_params(node)) {}

  std::string name() const override { return "attention.cached"; }

  std::optional<std::size_t> updated_input(std::size_t output) const override {
    if (output == kResult) return std::nullopt;
    return output == kPresentKey ? kPastKey : kPastValue;
  }

  void prepare(KernelContext& context) const override {
    const Sizes sizes = measure(context);
    const AttentionSizes groups{.groups = sizes.batch * params_.key_heads,
                                .heads = params_.query_heads / params_.key_heads,
                                .queries = sizes.tokens,
                                .max_keys = sizes.capacity,
                                .depth = sizes.head,
                                .width = sizes.head,
                                .k_stride = sizes.head,
                                .v_stride = sizes.head};
    const Weighting weighting{
        .scale = params_.scale != 0 ? params_.scale : 1 / std::sqrt(static_cast<float>(sizes.head)),
        .softcap = params_.softcap,
        .is_causal = params_.is_causal,
        .window = params_.window,
        .zero_blind_rows = true};
    Plan plan{sizes, {context, simd_, groups, weighting}};
    if (context.has_input(kBias))
      plan.bias_strides = broadcast_strides(context.input(kBias).shape(), context.input(kBias).shape());
    if (params_.rotates) plan.queries = context.reserve_scratch<float>(context.output().element_count());
    if (!context.has_output(kPresentKey) && !sizes.attends_to_past) {
      for (std::size_t& place : plan.cache)
        place = context.reserve_scratch<float>(checked_mul(groups.groups * sizes.head, sizes.capacity));
    }
    if (params_.is_smooth) plan.zero_sinks = context.reserve_scratch<float>(params_.query_heads);
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override { DecodingStep(context, params_).run(); }

 private:
  Sizes measure(const KernelContext& context) const {
    const Shape& query = context.input(kQuery).shape();
    const int64_t total = *context.input(kTotalLength).data<std::int32_t>();
    const int64_t past = context.has_input(kPastKey) ? context.input(kPastKey).shape()[2] : 0;
    const bool has_new_keys = params_.is_packed || context.input(kKey).shape()[1] > 0;
    return {.batch = query[0],
            .tokens = query[1],
            .head = query[2] / params_.heads_in_query(),
            .total = total,
            .past_capacity = past,
            .capacity = std::max(past, total),
            .is_prompt = query[1] == total && !context.has_input(kQueryCounts),
            .has_new_keys = has_new_keys,
            .attends_to_past = !has_new_keys && past > 0 && !context.has_output(kPresentKey)};
  }

  const Microkernels& simd_;
  GroupQueryParams params_;
};

}  // namespace

void add_group_query_kernel(KernelRegistry& registry, const Microkernels& simd) {
  registry.add(
      "GroupQueryAttention", kMicrosoftDomain, 1,
      {[&simd](KernelSetup& setup) { return std::make_unique<GroupQueryKernel>(setup.node(), simd); },
       input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
