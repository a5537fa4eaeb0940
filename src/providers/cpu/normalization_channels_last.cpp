// Instance and group normalization of channels-last images, in two passes over memory.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.hpp"
#include "ops/normalization.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/normalization.hpp"

namespace ferrule::detail::cpu {
namespace {

// A block of pixels stays in the cache between its mean and its deviations, and its sums are short enough for
// float32.
constexpr int64_t kBlockPixels = 64;

class GroupNormKernel final : public Kernel {
 public:
  GroupNormKernel(const Node& node, const Microkernels& simd)
      : simd_(simd), activation_(activation_attribute(node.attributes, "activation")) {}

  std::string name() const override {
    const std::string_view activation = to_string(activation_);
    return fmt::format("group_norm.channels_last{}{}", activation.empty() ? "" : "+", activation);
  }

  void prepare(KernelContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const int64_t channels = shape.back();
    const int64_t pixels = shape.element_count(1, shape.rank() - 1);
    const int64_t blocks = ceil_div(pixels, kBlockPixels);
    context.set_plan(Plan{group_norm_params(context.node(), channels), shape[0], pixels, channels, blocks,
                          context.reserve_scratch<float>(shape[0] * blocks * 2 * channels),
                          context.reserve_scratch<double>(shape[0] * 2 * channels),
                          context.reserve_scratch<float>(shape[0] * 2 * channels)});
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const int64_t channels = plan.channels;
    const auto* x = context.input(0).data<float>();
    const Threads& threads = context.threads();
    const auto for_each_block = [&](const auto& body) {
      threads.for_ranges(plan.batch * plan.blocks, kBlockPixels * channels, [&](int64_t begin, int64_t end) {
        for (int64_t block = begin; block < end; ++block) {
          const int64_t first = block % plan.blocks * kBlockPixels;
          body(block, (block / plan.blocks * plan.pixels + first) * channels,
               std::min(kBlockPixels, plan.pixels - first));
        }
      });
    };
    for_each_block([&](int64_t block, int64_t offset, int64_t pixels) {
      measure(x + offset, pixels, channels, context.scratch<float>(plan.moments) + block * 2 * channels);
    });
    threads.for_ranges(plan.batch, 4 * plan.blocks * channels, [&](int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) merge(context, plan, image);
    });
    for_each_block([&](int64_t block, int64_t offset, int64_t pixels) {
      const float* mean = context.scratch<float>(plan.affine) + block / plan.blocks * 2 * channels;
      const float* factor = mean + channels;
      const auto* bias = context.input(2).data<float>();
      auto* y = context.output().data<float>();
      for (int64_t first = offset; first < offset + pixels * channels; first += channels) {
        for (int64_t c = 0; c < channels; ++c) y[first + c] = (x[first + c] - mean[c]) * factor[c] + bias[c];
      }
      if (activation_.kind != ActivationKind::None)
        simd_.unary(function_of(activation_), y + offset, y + offset, pixels * channels);
    });
  }

 private:
  struct Plan {
    GroupNormParams params;
    int64_t batch;
    int64_t pixels;
    int64_t channels;
    int64_t blocks;
    /// For each block, the means of the channels and then their sums of squared deviations.
    std::size_t moments;
    /// The same for each image.
    std::size_t totals;
    /// For each image, the means and then the factors.
    std::size_t affine;
  };

  void measure(const float* x, int64_t pixels, int64_t channels, float* means) const {
    std::array<const float*, kBlockPixels> rows;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) rows[pixel] = x + pixel * channels;
    simd_.combine_rows(BinaryOp::Add, rows.data(), pixels, 1 / static_cast<float>(pixels), means, channels);
    float* squares = means + channels;
    std::fill_n(squares, channels, 0.0F);
    for (const float* row : std::span(rows).first(static_cast<std::size_t>(pixels))) {
      for (int64_t c = 0; c < channels; ++c) squares[c] += (row[c] - means[c]) * (row[c] - means[c]);
    }
  }

  static void merge(const KernelContext& context, const Plan& plan, int64_t image) {
    const int64_t channels = plan.channels;
    double* means = context.scratch<double>(plan.totals) + image * 2 * channels;
    double* squares = means + channels;
    std::fill_n(means, 2 * channels, 0.0);
    for (int64_t first = 0; first < plan.pixels; first += kBlockPixels) {
      const float* block =
          context.scratch<float>(plan.moments) + (image * plan.blocks + first / kBlockPixels) * 2 * channels;
      const int64_t length = std::min(kBlockPixels, plan.pixels - first);
      const double share = static_cast<double>(length) / static_cast<double>(first + length);
      for (int64_t c = 0; c < channels; ++c) {
        const double distance = block[c] - means[c];
        means[c] += distance * share;
        squares[c] += block[channels + c] + distance * distance * share * static_cast<double>(first);
      }
    }
    float* affine = context.scratch<float>(plan.affine) + image * 2 * channels;
    const int64_t size = channels / plan.params.groups.value();
    for (int64_t first = 0; first < channels; first += size) {
      const double mean =
          std::accumulate(means + first, means + first + size, 0.0) / static_cast<double>(size);
      double variance = 0;
      for (int64_t c = first; c < first + size; ++c)
        variance += squares[c] / static_cast<double>(plan.pixels) + (means[c] - mean) * (means[c] - mean);
      const double factor = 1 / std::sqrt(variance / static_cast<double>(size) + plan.params.epsilon);
      for (int64_t c = first; c < first + size; ++c) {
        affine[c] = static_cast<float>(mean);
        affine[channels + c] = static_cast<float>(factor * context.input(1).data<float>()[c]);
      }
    }
  }

  const Microkernels& simd_;
  Activation activation_;
};

}  // namespace

void add_channels_last_group_norm(KernelRegistry& registry, const Microkernels& simd) {
  registry.add("ChannelsLastGroupNorm", kFerruleDomain, 1,
               {[&simd](KernelSetup& setup) { return std::make_unique<GroupNormKernel>(setup.node(), simd); },
                input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
