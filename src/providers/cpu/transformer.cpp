// RotaryEmbedding, TensorScatter and CausalConvWithState.
#include "providers/cpu/transformer.hpp"

#include <algorithm>

#include "ops/transformer.hpp"
#include "providers/cpu/element_copy.hpp"
#include "providers/cpu/rotation.hpp"
#include "runtime/updating_kernel.hpp"

namespace ferrule::detail::cpu {
namespace {

void prepare_rotary(KernelContext& context) {
  context.set_plan(rotary_params(context.node(), to_dims(context.input(0).shape())));
}

void run_rotary(const KernelContext& context) {
  const auto& params = context.plan<RotaryParams>();
  const int64_t heads = params.heads.value();
  const int64_t tokens = params.tokens.value();
  const int64_t size = params.head_size.value();
  const bool is_packed = context.input(0).shape().rank() == 3;
  const auto* x = context.input(0).data<float>();
  const auto* positions = context.optional_data<int64_t>(3);
  auto* y = context.output().data<float>();
  const Rotation rotation{
      .cos = context.input(1).data<float>(),
      .sin = context.input(2).data<float>(),
      .positions = context.input(1).shape().element_count(0, positions != nullptr ? 1 : 2),
      .pairs = params.rotated.value() / 2,
      .is_interleaved = params.is_interleaved};
  const bool batch_shares_positions = context.input(positions != nullptr ? 3 : 1).shape()[0] == 1;

  // A line is the heads of one token, or the tokens of one head: whichever lie together.
  const int64_t lines = is_packed ? tokens : heads;
  const int64_t length = is_packed ? heads : tokens;
  context.threads().for_ranges(
      context.input(0).shape()[0] * lines, length * size, [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) {
          int64_t token =
              (batch_shares_positions ? 0 : line / lines * tokens) + (is_packed ? line % lines : 0);
          for (int64_t at = line * length * size; at < (line + 1) * length * size; at += size) {
            rotation.apply(positions != nullptr ? positions[token] : token, x + at, y + at, size);
            token += is_packed ? 0 : 1;
          }
        }
      });
}

/// Where an update of `length` starts in a cache of `capacity`, which is not empty.
int64_t write_position(int64_t index, int64_t length, int64_t capacity, bool is_circular) {
  if (is_circular) return (index % capacity + capacity) % capacity;
  if (index < 0 || index > capacity - length) {
    fail(ErrorCode::InvalidArgument, "an update of {} at index {} does not fit a cache of {}", length, index,
         capacity);
  }
  return index;
}

void run_tensor_scatter(const KernelContext& context) {
  const Tensor& update = context.input(1);
  Tensor& cache = context.output();
  const Shape& shape = cache.shape();
  const TensorScatterParams params = tensor_scatter_params(context.node(), shape.rank());
  const int64_t capacity = shape[params.axis];
  const int64_t length = update.shape()[params.axis];
  const int64_t width = shape.element_count(params.axis + 1, shape.rank());
  const int64_t sequences = shape.element_count(1, params.axis);
  const auto* indices = context.optional_data<int64_t>(2);
  if (context.input(0).bytes() != cache.bytes()) copy_all(context.input(0), cache, context.threads());
  if (length == 0) return;
  dispatch_movable(cache.dtype(), [&]<typename T>(const T& /*type*/) {
    context.threads().for_ranges(shape[0] * sequences, length * width, [&](int64_t begin, int64_t end) {
      for (int64_t sequence = begin; sequence < end; ++sequence) {
        const int64_t index = indices != nullptr ? indices[sequence / sequences] : 0;
        const int64_t start = write_position(index, length, capacity, params.is_circular);
        const int64_t before_wrap = std::min(length, capacity - start);
        const T* from = elements_as<T>(update) + sequence * length * width;
        T* to = elements_as<T>(cache) + sequence * capacity * width;
        std::copy_n(from, before_wrap * width, to + start * width);
        std::copy(from + before_wrap * width, from + length * width, to);
      }
    });
  });
}

class TensorScatterKernel final : public UpdatingKernel {
 public:
  std::optional<std::size_t> updated_input(std::size_t /*output*/) const override { return 0; }
  void run(const KernelContext& context) const override { run_tensor_scatter(context); }
};

/// One channel's samples: `history` earlier ones, which are zeros if `past` is null, and `length` new ones.
struct Signal {
  const float* past;
  int64_t history;
  const float* input;
  int64_t length;

  /// Adds `weight` times the `length` samples from `start` on, which is within the history, to `y`.
  void accumulate(int64_t start, float weight, float* y) const {
    const int64_t old = std::min(history - start, length);
    if (past != nullptr) {
      for (int64_t t = 0; t < old; ++t) y[t] += weight * past[start + t];
    }
    for (int64_t t = old; t < length; ++t) y[t] += weight * input[t - old];
  }

  /// Copies the last `history` samples.
  void save(float* state) const {
    const int64_t old = std::max<int64_t>(history - length, 0);
    for (int64_t i = 0; i < old; ++i) state[i] = past != nullptr ? past[length + i] : 0;
    for (int64_t i = old; i < history; ++i) state[i] = input[length - history + i];
  }
};

class CausalConvKernel final : public Kernel {
 public:
  CausalConvKernel(const Node& node, const Microkernels& simd)
      : simd_(simd), params_(causal_conv_params(node)) {}

  void run(const KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const int64_t length = shape[2];
    const int64_t taps = context.input(1).shape()[2];
    const int64_t history = context.output(1).shape()[2];
    const auto* x = context.input(0).data<float>();
    const auto* weights = context.input(1).data<float>();
    const auto* bias = context.optional_data<float>(2);
    const auto* past = context.optional_data<float>(3);
    auto* y = context.output().data<float>();
    auto* state = context.output(1).data<float>();
    context.threads().for_ranges(
        shape[0] * shape[1], length * taps + history, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t channel = row % shape[1];
            const Signal signal{past != nullptr ? past + row * history : nullptr, history, x + row * length,
                                length};
            std::fill_n(y + row * length, length, bias != nullptr ? bias[channel] : 0);
            for (int64_t tap = 0; tap < taps; ++tap)
              signal.accumulate(tap * params_.dilation, weights[channel * taps + tap], y + row * length);
            signal.save(state + row * history);
          }
          if (params_.has_swish)
            simd_.unary({UnaryOp::Swish, 1}, y + begin * length, y + begin * length, (end - begin) * length);
        });
  }

 private:
  const Microkernels& simd_;
  CausalConvParams params_;
};

}  // namespace

void add_transformer_kernels(KernelRegistry& registry, const Microkernels& simd) {
  add_group_query_kernel(registry, simd);
  add_grouped_matmul_kernels(registry, simd);
  add_linear_attention_kernels(registry);
  registry.add("RotaryEmbedding", 23, plain_kernel(run_rotary, prepare_rotary),
               input_types({DataType::Float32}));
  registry.add(
      "TensorScatter", 24, [](KernelSetup& /*setup*/) { return std::make_unique<TensorScatterKernel>(); },
      check_movable);
  registry.add(
      "CausalConvWithState", 27,
      [&simd](KernelSetup& setup) { return std::make_unique<CausalConvKernel>(setup.node(), simd); },
      input_types({DataType::Float32}));
}

}  // namespace ferrule::detail::cpu
