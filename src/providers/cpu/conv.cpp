// Conv, ConvTranspose and their fused forms: chooses a method, and connects it to a step's values.
#include "providers/cpu/conv_general.hpp"
#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/fused_output.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Whether float16 holds the weights exactly, as it does those of a float16 model, and they are enough to
/// be worth it.
bool fit_in_halves(const Tensor& weights) {
  constexpr int64_t kMinWeights = 64 * 1024;
  return weights.element_count() >= kMinWeights &&
         std::ranges::all_of(weights.values<float>(),
                             [](float weight) { return Float16::from(weight).to_float() == weight; });
}

/// `is_half` says that the weights are constant, and that float16 holds them exactly.
std::unique_ptr<ConvMethod> choose_method(const Microkernels& simd, const Node& node, const Shape& weights,
                                          bool is_constant, bool is_half) {
  const ConvParams params = conv_params(node, weights);
  if (is_transposed_conv(node)) return make_transposed_conv(simd, weights, params);
  if (is_depthwise(weights, params)) return make_depthwise_conv(simd, weights);
  // These round differently or let a NaN spread, so a graph that is run as written does without.
  if (is_constant && is_channels_last(node)) {
    const std::optional<Dims>& dims = node.inputs[0]->type.dims;
    const auto input = dims ? std::optional(ImageDims::of(*dims, true)) : std::nullopt;
    if (auto winograd = make_winograd_conv(simd, weights, params, input)) return winograd;
    if (auto winograd = make_winograd_line_conv(simd, weights, params, input)) return winograd;
    if (auto narrow = make_narrow_conv(simd, weights, params)) return narrow;
  }
  return make_direct_conv(simd, weights, params, is_half);
}

class ConvKernel final : public Kernel {
 public:
  ConvKernel(KernelSetup& setup, const Microkernels& simd)
      : simd_(simd), suffix_(epilogue_suffix(setup.node())) {
    if (!setup.is_constant(1)) return;
    const Shape& shape = setup.take_shape(1);
    std::optional<Tensor> loaded;
    const auto weights = [&]() -> const Tensor& { return loaded ? *loaded : loaded.emplace(setup.load(1)); };
    method_ = choose_method(simd, setup.node(), shape, true,
                            setup.find_out([&] { return fit_in_halves(weights()); }));
    packed_ = setup.pack<float>(method_->packed_weight_size(), [&](float* packed) {
      if (shape.element_count() > 0) method_->pack_weights(weights().data<float>(), packed);
    });
  }

  std::string name() const override { return (method_ ? "conv." + method_->name() : "conv") + suffix_; }

  void prepare(KernelContext& context) const override {
    const Shape& weights = context.input(1).shape();
    const ConvParams params = conv_params(context.node(), weights);
    const ImageGeometry geometry = ImageGeometry::of(context, params.window, params.output_channels);
    Plan plan{.method = method_ ? method_ : choose_method(simd_, context.node(), weights, false, false),
              .adapter = ChannelsLastAdapter(context, geometry),
              .output = FusedOutput(context, geometry.output_shape(params.window.axes.size()))};
    plan.runner = plan.method->plan(context, geometry);
    if (!packed_) plan.packed_weights = context.reserve_scratch<float>(plan.method->packed_weight_size());
    context.set_plan(std::move(plan));
  }

  void run(const KernelContext& context) const override {
    const Plan& plan = context.plan<Plan>();
    const float* weights = packed_ ? packed_.get() : context.scratch<float>(plan.packed_weights);
    if (!packed_ && context.input(1).element_count() > 0)
      plan.method->pack_weights(context.input(1).data<float>(), context.scratch<float>(plan.packed_weights));
    Epilogue epilogue = plan.output.epilogue(context);
    epilogue.bias = context.optional_data<float>(kBiasInput);
    plan.runner(context, {plan.adapter.input(context, simd_), weights,
                          plan.adapter.output(context, plan.output.target(context)), epilogue});
    plan.adapter.finish(context, simd_);
    plan.output.finish(context, simd_);
  }

 private:
  struct Plan {
    std::shared_ptr<const ConvMethod> method;
    ChannelsLastAdapter adapter;
    FusedOutput output;
    ConvRunner runner{};
    std::size_t packed_weights = 0;
  };

  const Microkernels& simd_;
  std::string suffix_;
  // Only for constant weights.
  std::shared_ptr<const ConvMethod> method_;
  std::shared_ptr<const float> packed_;
};

std::unique_ptr<Kernel> make_conv(KernelSetup& setup, const Microkernels& simd) {
  const std::optional<Dims>& weights = setup.node().inputs[1]->type.dims;
  if (setup.dtype(0) == DataType::Float32 && weights && weights->size() <= 2 + kImageAxes)
    return std::make_unique<ConvKernel>(setup, simd);
  return is_transposed_conv(setup.node()) ? make_general_transposed_conv()
                                          : make_column_conv(setup.node(), simd);
}

}  // namespace

bool is_pointwise(const Node& conv) {
  if (!conv.inputs[1]->is_constant()) return false;
  const Shape& weights = conv.inputs[1]->weight->shape;
  const ConvParams params = conv_params(conv, weights);
  return params.groups == 1 && weights.element_count() > 0 &&
         std::ranges::all_of(params.window.axes, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
         });
}

void add_conv_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const KernelCheck floats = input_types(data_types(kFloats));
  const KernelEntry entry{[&simd](KernelSetup& setup) { return make_conv(setup, simd); }, floats};
  registry.add("Conv", "", 1, entry);
  registry.add("ConvTranspose", "", 1, entry);
  registry.add("FusedConv", kFerruleDomain, 1, entry);
  registry.add("FusedConvTranspose", kFerruleDomain, 1, entry);
  registry.add(
      "DeformConv", 19, [&simd](KernelSetup& setup) { return make_column_conv(setup.node(), simd); }, floats);
  add_col2im_kernel(registry);
}

}  // namespace ferrule::detail::cpu
