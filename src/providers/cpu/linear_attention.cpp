// LinearAttention as its recurrence. A task takes one head's state, which stays in the cache, through all
// tokens.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "ops/transformer.hpp"
#include "providers/cpu/transformer.hpp"

namespace ferrule::detail::cpu {
namespace {

using Params = LinearAttentionParams;

struct Plan {
  Params params;
  /// A state has `depth` rows of `width`.
  int64_t depth;
  int64_t width;
  float scale;
  /// The place in the scratch of one row for each state.
  std::size_t updates;
};

/// What one token brings to one state.
struct Token {
  /// One query and one result for each output head that reads the state.
  int64_t readers;
  const float* queries;
  float* results;
  const float* key;
  const float* value;
  /// Null, or the logarithms of the factors: one for each row, or one for all.
  const float* decay = nullptr;
  bool decays_by_row = false;
  /// Null without the delta rule.
  const float* beta = nullptr;
};

void add_scaled(float factor, const float* __restrict x, float* __restrict y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] += factor * x[i];
}

/// Lets the state decay, and gives the row that the key then writes into it.
const float* decay_and_correct(const Plan& plan, const Token& token, float* state, float* update) {
  const int64_t width = plan.width;
  std::fill_n(update, width, 0.0F);
  float factor = 1;
  for (int64_t i = 0; i < plan.depth; ++i, state += width) {
    if (token.decay != nullptr) {
      if (i == 0 || token.decays_by_row) factor = std::exp(token.decay[i]);
      for (int64_t j = 0; j < width; ++j) state[j] *= factor;
    }
    if (token.beta != nullptr) add_scaled(token.key[i], state, update, width);
  }
  if (token.beta == nullptr) return token.value;
  for (int64_t j = 0; j < width; ++j) update[j] = *token.beta * (token.value[j] - update[j]);
  return update;
}

void write_and_read(const Plan& plan, const Token& token, const float* update, float* state) {
  const int64_t width = plan.width;
  std::fill_n(token.results, token.readers * width, 0.0F);
  for (int64_t i = 0; i < plan.depth; ++i, state += width) {
    add_scaled(token.key[i], update, state, width);
    for (int64_t reader = 0; reader < token.readers; ++reader)
      add_scaled(token.queries[reader * plan.depth + i], state, token.results + reader * width, width);
  }
  for (float& result : std::span(token.results, token.readers * width)) result *= plan.scale;
}

/// `index` counts the tokens of the whole batch.
Token token_at(const KernelContext& context, const Plan& plan, int64_t index, int64_t head) {
  const Params& params = plan.params;
  const auto row = [&](std::size_t input) {
    return context.input(input).data<float>() + index * context.input(input).shape()[2];
  };
  const int64_t readers = params.output_heads / params.value_heads;
  const int64_t key_head = head / (params.value_heads / params.key_heads);
  Token token{
      .readers = readers,
      .queries = row(0) + key_head * readers * plan.depth,
      .results = context.output().data<float>() + (index * params.output_heads + head * readers) * plan.width,
      .key = row(1) + key_head * plan.depth,
      .value = row(2) + head * plan.width};
  if (context.has_input(Params::kDecayInput)) {
    token.decays_by_row = context.input(Params::kDecayInput).shape()[2] != params.value_heads;
    token.decay = row(Params::kDecayInput) + head * (token.decays_by_row ? plan.depth : 1);
  }
  if (context.has_input(Params::kBetaInput))
    token.beta = row(Params::kBetaInput) + (context.input(Params::kBetaInput).shape()[2] == 1 ? 0 : head);
  return token;
}

void prepare_linear_attention(KernelContext& context) {
  const Params params = linear_attention_params(context.node());
  const Shape& state = context.output(1).shape();
  const float scale = params.scale != 0 ? params.scale : 1 / std::sqrt(static_cast<float>(state[2]));
  context.set_plan(Plan{params, state[2], state[3], scale,
                        context.reserve_scratch<float>(state.element_count() / state[2])});
}

void run_linear_attention(const KernelContext& context) {
  const Plan& plan = context.plan<Plan>();
  const int64_t heads = plan.params.value_heads;
  const int64_t tokens = context.input(0).shape()[1];
  const int64_t size = plan.depth * plan.width;
  const auto* past = context.optional_data<float>(Params::kStateInput);
  const int64_t cost = checked_mul(size, tokens + 1);
  context.threads().for_ranges(context.input(0).shape()[0] * heads, cost, [&](int64_t begin, int64_t end) {
    float* update = context.scratch<float>(plan.updates) + begin * plan.width;
    for (int64_t task = begin; task < end; ++task) {
      float* state = context.output(1).data<float>() + task * size;
      past != nullptr ? std::copy_n(past + task * size, size, state) : std::fill_n(state, size, 0.0F);
      const int64_t head = task % heads;
      const int64_t first = task / heads * tokens;
      for (int64_t index = first; index < first + tokens; ++index) {
        const Token token = token_at(context, plan, index, head);
        write_and_read(plan, token, decay_and_correct(plan, token, state, update), state);
        if (context.has_output(2))
          std::copy_n(state, size, context.output(2).data<float>() + (index * heads + head) * size);
      }
    }
  });
}

std::optional<std::string> check_linear_attention(const Node& node) {
  if (auto reason = input_types({DataType::Float32})(node)) return reason;
  return input_types({DataType::Float32}, Params::kStateInput)(node);
}

}  // namespace

void add_linear_attention_kernels(KernelRegistry& registry) {
  registry.add("LinearAttention", 27, plain_kernel(run_linear_attention, prepare_linear_attention),
               check_linear_attention);
}

}  // namespace ferrule::detail::cpu
