#include "providers/cpu/provider.hpp"

#include "base/text.hpp"
#include "ops/custom.hpp"
#include "passes/pipelines.hpp"
#include "providers/cpu/custom.hpp"
#include "providers/cpu/fusions.hpp"
#include "providers/cpu/integer_layer.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/simd/quantized.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Most models do not, and are spared the passes for those that do.
bool widens_weights(const Graph& graph) {
  bool found = false;
  graph.for_each_node([&](const Node& node) {
    found = found || ((node.is("Cast") || node.is("DequantizeLinear")) && node.is_understood() &&
                      node.inputs[0]->is_constant());
  });
  return found;
}

class CpuProvider final : public Provider {
 public:
  CpuProvider(const Microkernels& simd, Precision precision)
      : instruction_set_(simd.isa), kernels_(make_kernel_registry(simd, precision)) {
    if (precision == Precision::Float32) before_widening_.push_back(keep_half_weights());
  }

  std::string_view name() const override { return "cpu"; }
  std::string_view display_name() const override { return "CPU"; }
  DeviceId device() const override { return {}; }
  std::string hardware() const override { return instruction_set_; }
  bool computes_in_float32() const override { return true; }

  Support supports(const Node& node) const override {
    if (node.custom) return {.decline_reason = custom_decline_reason(node)};
    Support support{.decline_reason = kernels_.decline_reason(node)};
    if (node.is("Conv") || node.is("ConvTranspose") || node.is("MaxPool") || node.is("AveragePool"))
      support.layouts = {Layout::ChannelsLast};
    return support;
  }

  void optimize(Graph& graph, const PassContext& context) const override {
    static const PassList kFewerPassesOverMemory = {fuse_concatenations(), fuse_depthwise_blocks(),
                                                    fuse_chains()};
    static const PassList kIntegerEpilogues = {quantize_channels_last(), simplify_movement(),
                                               fuse_integer_scales(),    fuse_epilogues(),
                                               fuse_requantization(),    remove_dead_nodes()};
    const bool has_narrow_weights = widens_weights(graph);
    if (has_narrow_weights) run_passes(graph, before_widening_, context);
    run_passes(graph, fusion_passes(), context);
    if (has_narrow_weights) run_passes(graph, kIntegerEpilogues, context);
    run_passes(graph, kFewerPassesOverMemory, context);
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const override {
    return setup.node().custom ? make_custom_kernel(setup.node()) : kernels_.create(setup);
  }

 private:
  std::string instruction_set_;
  KernelRegistry kernels_;
  PassList before_widening_ = {find_integer_layers()};
};

}  // namespace

std::shared_ptr<const Provider> make_provider(const CpuOptions& options) {
  const std::string precision = normalized_name(options.precision);
  if (precision != "f32" && precision != "bf16")
    fail(ErrorCode::InvalidArgument, "cpu.precision is {}. Give 'f32' or 'bf16'.", quote(options.precision));
  return std::make_shared<CpuProvider>(select_microkernels(options.max_isa),
                                       precision == "bf16" ? Precision::BFloat16 : Precision::Float32);
}

std::string packing_key(const CpuOptions& options) {
  const Microkernels& simd = select_microkernels(options.max_isa);
  const std::optional<WordProducts>& quads = simd.quantized->quads;
  const std::string precision = normalized_name(options.precision);
  return fmt::format("{}{} in {}{}", simd.isa,
                     quads && !quads->max_pair_sum ? " with 8-bit dot products" : "", precision,
                     precision == "bf16" && simd.prefers_pairs ? " pairs" : "");
}

}  // namespace ferrule::detail::cpu
