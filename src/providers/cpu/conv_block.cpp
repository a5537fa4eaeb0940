// A depthwise convolution with the pointwise ones around it, row by row, so that the wide images between them
// never leave the cache: the fusion and its kernel. The results have the bits of the separate convolutions.
#include <algorithm>

#include "passes/rewrite.hpp"
#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/fusions.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// A smaller image stays in the second-level cache anyway, and narrower rows make poor products.
constexpr int64_t kMinImageFloats = 128 * 1024;
constexpr int64_t kMinWidth = 4 * kTileRows;
// Networks add channels as they shrink the image, so where its size is open, few channels suggest a large
// one.
constexpr int64_t kMostChannelsOfLargeImages = 192;
// Each row reads all of a pointwise convolution's weights, which must stay in the cache too.
constexpr int64_t kMaxPointwiseWeights = 32 * 1024;
// A band expands again the rows that it shares with the one above.
constexpr int64_t kMinBandRows = 6;
constexpr int64_t kBandsPerThread = 2;

bool is_large_image(const Edge* edge) {
  if (!edge->type.has_rank(4) || !edge->type.dims->back().is_constant()) return false;
  const std::optional<Ints> sizes = to_constants(std::span(*edge->type.dims).subspan(1));
  if (!sizes) return edge->type.dims->back().value() <= kMostChannelsOfLargeImages;
  return (*sizes)[1] >= kMinWidth && Shape(*sizes).element_count() >= kMinImageFloats;
}

bool is_depthwise(const Node& conv) {
  if (!conv.inputs[1]->is_constant()) return false;
  const Shape& weights = conv.inputs[1]->weight->shape;
  return cpu::is_depthwise(weights, conv_params(conv, weights));
}

bool is_small_pointwise(const Node& conv) {
  return is_pointwise(conv) && conv.inputs[1]->weight->shape.element_count() <= kMaxPointwiseWeights;
}

/// Whether the root reads a large image from `first` as its image and in no other way.
bool can_join(const Match& m) {
  return is_float(m) && m["first"]->has_one_use() && is_large_image(m["first"]) &&
         m.node("first").input(kResidualInput) == nullptr && m.node("first").inputs[0]->type.has_rank(4);
}

NodeSpec as_block(const Node& node) {
  NodeSpec spec = spec_of(node);
  spec.op_type = "DepthwiseBlock";
  spec.inputs.resize(kDepthwiseBias + 1);
  return spec;
}

Edge* build_block(Match& m, NodeSpec spec) {
  Edge* result = m.build(std::move(spec));
  result->layout = Layout::ChannelsLast;
  return result;
}

Edge* add_expansion(Match& m) {
  const Node& expansion = m.node("first");
  NodeSpec spec = as_block(m.root());
  spec.inputs[0] = expansion.inputs[0];
  spec.inputs[kExpansionWeights] = expansion.inputs[1];
  spec.inputs[kExpansionBias] = expansion.input(kBiasInput);
  set_activation_attribute(spec.attributes, "expansion", epilogue_params(expansion.attributes).activation);
  return build_block(m, std::move(spec));
}

Edge* add_projection(Match& m) {
  const Node& projection = m.root();
  NodeSpec spec = as_block(m.node("first"));
  spec.inputs[kProjectionWeights] = projection.inputs[1];
  spec.inputs[kDepthwiseBias] = std::exchange(spec.inputs[kBiasInput], projection.input(kBiasInput));
  spec.inputs[kResidualInput] = projection.input(kResidualInput);
  set_activation_attribute(spec.attributes, "depthwise", epilogue_params(spec.attributes).activation);
  set_epilogue_params(spec.attributes, epilogue_params(projection.attributes));
  return build_block(m, std::move(spec));
}

/// A pointwise convolution, which a block may lack.
class Pointwise {
 public:
  Pointwise(KernelSetup& setup, const Microkernels& simd, std::size_t input) : simd_(simd) {
    if (!setup.is_constant(input)) return;
    const int64_t columns = setup.take_shape(input)[0];
    const int64_t depth = setup.take_shape(input)[1];
    storage_ = setup.pack<float>(packed_size(simd, depth, columns), [&](float* packed) {
      pack(simd, {setup.load(input).data<float>(), depth, columns, 1, depth}, packed);
    });
    matrix_ = {storage_.get(), depth, columns};
  }

  explicit operator bool() const { return storage_ != nullptr; }

  void apply(const float* x, int64_t pixels, float* y, const Epilogue& epilogue) const {
    multiply(simd_, {.a = {.data = x, .stride = matrix_.depth},
                     .rows = pixels,
                     .b = matrix_,
                     .c = y,
                     .c_stride = matrix_.columns,
                     .epilogue = epilogue});
  }

 private:
  const Microkernels& simd_;
  std::shared_ptr<const float> storage_;
  PackedMatrix matrix_;
};

class BlockKernel final : public Kernel {
 public:
  BlockKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd),
        suffix_(epilogue_suffix(setup.node())),
        expansion_activation_(function_of(activation_attribute(setup.attributes(), "expansion"))),
        depthwise_activation_(function_of(activation_attribute(setup.attributes(), "depthwise"))),
        expansion_(setup, simd, kExpansionWeights),
        projection_(setup, simd, kProjectionWeights) {
    params_ = conv_params(setup.node(), setup.take_shape(1));
    const std::unique_ptr<ConvMethod> depthwise = make_depthwise_conv(simd, setup.take_shape(1));
    weights_ = setup.pack<float>(depthwise->packed_weight_size(), [&](float* packed) {
      depthwise->pack_weights(setup.load(1).data<float>(), packed);
    });
  }

  std::string name() const override {
    return fmt::format("conv.{}depthwise{}{}", expansion_ ? "expand_" : "", projection_ ? "_project" : "",
                       suffix_);
  }

  void prepare(KernelContext& context) const override {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    const int64_t channels = params_.output_channels;
    const auto threads = static_cast<int64_t>(context.threads().count());
    Plan plan{.geometry = ImageGeometry::of(context, params_.window, channels)};
    const ImageAxis& height = plan.geometry.height();
    const ImageAxis& width = plan.geometry.width();
    Shape product = plan.geometry.output_shape(2);
    plan.output_channels = product[3] = projection_ ? context.input(kProjectionWeights).shape()[0] : channels;
    plan.output = FusedOutput(context, product);
    const int64_t wanted = threads == 1 ? 1 : ceil_div(kBandsPerThread * threads, plan.geometry.batch);
    plan.bands = std::min(wanted, ceil_div(height.output, kMinBandRows));
    plan.ring_rows = expansion_ ? std::min(height.extent(), height.input) : 0;
    plan.ring_stride = round_up(width.input * channels, kLine);
    plan.thread_size =
        checked_mul(plan.ring_rows, plan.ring_stride) + round_up(width.output * channels, kLine);
    plan.rows = context.reserve_scratch<float>(checked_mul(plan.thread_size, threads));
    plan.table_size = round_up(height.kernel, kAlignment / sizeof(float*));
    plan.tables = context.reserve_scratch<const float*>(plan.table_size * threads);
    context.set_plan(plan);
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const int64_t height = plan.geometry.height().output;
    context.threads().for_each(plan.geometry.batch * plan.bands, [&](int64_t task, std::size_t thread) {
      const int64_t band = task % plan.bands;
      run_band(context, task / plan.bands, height * band / plan.bands, height * (band + 1) / plan.bands,
               static_cast<int64_t>(thread));
    });
    plan.output.finish(context, simd_);
  }

 private:
  struct Plan {
    /// The depthwise convolution's, with the block's input channels.
    ImageGeometry geometry;
    int64_t output_channels = 0;
    FusedOutput output{};
    int64_t bands = 0;
    // A thread has a ring of the last expanded rows, then one depthwise row, and a table of its inputs.
    int64_t ring_rows = 0;
    int64_t ring_stride = 0;
    int64_t thread_size = 0;
    int64_t table_size = 0;
    std::size_t rows = 0;
    std::size_t tables = 0;
  };

  void run_band(const KernelContext& context, int64_t image, int64_t first, int64_t last,
                int64_t thread) const {
    const Plan& plan = context.plan<Plan>();
    const ImageAxis& height = plan.geometry.height();
    const ImageAxis& width = plan.geometry.width();
    const int64_t input_stride = width.input * plan.geometry.input_channels;
    const float* x = context.input(0).data<float>() + image * height.input * input_stride;
    float* ring = context.scratch<float>(plan.rows) + thread * plan.thread_size;
    const float** inputs = context.scratch<const float*>(plan.tables) + thread * plan.table_size;
    const auto expanded = [&](int64_t row) { return ring + row % plan.ring_rows * plan.ring_stride; };
    Epilogue epilogue = plan.output.epilogue(context);
    epilogue.bias = context.optional_data<float>(kBiasInput);
    DepthwiseRow depthwise = depthwise_row(plan.geometry, weights_.get());
    depthwise.inputs = inputs;

    for (int64_t row = first, next = 0; row < last; ++row) {
      next = std::max(next, height.source(row, 0));
      for (; expansion_ && next < std::min(height.source(row, 0) + height.extent(), height.input); ++next) {
        expansion_.apply(
            x + next * input_stride, width.input, expanded(next),
            {.bias = context.optional_data<float>(kExpansionBias), .activation = expansion_activation_});
      }
      for (int64_t tap = 0; tap < height.kernel; ++tap) {
        const int64_t source = height.source(row, tap);
        inputs[tap] = !height.contains(source) ? nullptr
                      : expansion_             ? expanded(source)
                                               : x + source * input_stride;
      }
      const int64_t offset = (image * height.output + row) * width.output * plan.output_channels;
      float* y = plan.output.target(context) + offset;
      depthwise.y = projection_ ? ring + plan.ring_rows * plan.ring_stride : y;
      depthwise.epilogue = projection_ ? Epilogue{.bias = context.optional_data<float>(kDepthwiseBias),
                                                  .activation = depthwise_activation_}
                                       : shifted(epilogue, offset, 0);
      simd_.depthwise_row(depthwise);
      if (projection_) projection_.apply(depthwise.y, width.output, y, shifted(epilogue, offset, 0));
    }
  }

  const Microkernels& simd_;
  std::string suffix_;
  UnaryFunction expansion_activation_;
  UnaryFunction depthwise_activation_;
  Pointwise expansion_;
  Pointwise projection_;
  ConvParams params_;
  std::shared_ptr<const float> weights_;
};

}  // namespace

std::shared_ptr<const Pass> fuse_depthwise_blocks() {
  auto rules = std::make_shared<RewritePass>("fuse_depthwise_blocks");
  const Pattern conv = fused_op("FusedConv").named("first");
  rules->add(
      fused_op("FusedConv", {conv}),
      [](const Match& m) {
        return can_join(m) && is_small_pointwise(m.node("first")) && is_depthwise(m.root());
      },
      add_expansion);
  rules->add(
      fused_op("FusedConv", {conv | fused_op("DepthwiseBlock").named("first")}),
      [](const Match& m) {
        return can_join(m) && is_depthwise(m.node("first")) &&
               m.node("first").input(kProjectionWeights) == nullptr && is_small_pointwise(m.root());
      },
      add_projection);
  return rules;
}

void add_depthwise_block_kernel(KernelRegistry& registry, const Microkernels& simd) {
  registry.add("DepthwiseBlock", kFerruleDomain, 1,
               {[&simd](KernelSetup& setup) { return std::make_unique<BlockKernel>(setup, simd); },
                input_types({DataType::Float32})});
}

}  // namespace ferrule::detail::cpu
