#include "providers/cuda/provider.hpp"

#include "ir/operator.hpp"
#include "passes/pipelines.hpp"
#include "providers/cuda/kernels.hpp"

namespace ferrule::detail::cuda {
namespace {

Kernels make_kernels(std::shared_ptr<CudaDevice> device) {
  Kernels kernels{{}, std::move(device)};
  add_attention_kernels(kernels);
  add_conv_kernels(kernels);
  add_elementwise_kernels(kernels);
  add_matmul_kernels(kernels);
  add_movement_kernels(kernels);
  add_normalization_kernels(kernels);
  add_reduce_kernels(kernels);
  add_resize_kernels(kernels);
  return kernels;
}

/// What rules a value out for every kernel.
std::optional<std::string> check_value(const Node& node, const Edge* edge) {
  if (edge == nullptr) return std::nullopt;
  const TypeInfo& type = edge->type;
  if (type.kind != ValueKind::Tensor || type.dtype == DataType::String || bit_width(type.dtype) < 8)
    return not_implemented(node, fmt::format("for {}", type));
  if (type.dims && type.dims->size() > kMaxAxes)
    return not_implemented(node, fmt::format("for more than {} dimensions", kMaxAxes));
  return std::nullopt;
}

class CudaProvider final : public Provider {
 public:
  explicit CudaProvider(std::shared_ptr<CudaDevice> device) : kernels_(make_kernels(std::move(device))) {}

  std::string_view name() const override { return "cuda"; }
  std::string_view display_name() const override { return "CUDA"; }
  DeviceId device() const override { return kernels_.device->id(); }
  std::shared_ptr<Device> memory() const override { return kernels_.device; }

  Support supports(const Node& node) const override {
    Support support{.decline_reason = decline_reason(node)};
    if (node.is("Conv") || node.is("MaxPool") || node.is("AveragePool"))
      support.layouts = {Layout::ChannelsLast};
    return support;
  }

  // At batch 1 a launch costs as much as most kernels' work, so the later passes only save launches.
  void optimize(Graph& graph, const PassContext& context) const override {
    static const PassList kFewerLaunches = {merge_attention_projections(), fuse_chains(),
                                            remove_dead_nodes()};
    run_passes(graph, fusion_passes(), context);
    run_passes(graph, kFewerLaunches, context);
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const override {
    return kernels_.registry.create(setup);
  }

 private:
  std::optional<std::string> decline_reason(const Node& node) const {
    if (node.custom)
      return fmt::format("{} is a custom operator, which runs on the CPU", qualified_type(node));
    if (!node.is_understood()) return kernels_.registry.decline_reason(node);
    if (node.op->rule == nullptr || !kernels_.registry.supports(node.op_type, node.domain, node.opset))
      return fmt::format("{} is not implemented", qualified_type(node));
    for (const auto* edges : {&node.inputs, &node.outputs}) {
      for (const Edge* edge : *edges) {
        if (std::optional<std::string> reason = check_value(node, edge)) return reason;
      }
    }
    return kernels_.registry.decline_reason(node);
  }

  Kernels kernels_;
};

}  // namespace

std::shared_ptr<const Provider> make_provider(OpenGpu open, const CudaOptions& options) {
  return std::make_shared<CudaProvider>(std::make_shared<CudaDevice>(open, options));
}

bool has_operator(std::string_view op_type) {
  static const Kernels kKernels = make_kernels(nullptr);
  return kKernels.registry.earliest_since_version(op_type, "").has_value();
}

}  // namespace ferrule::detail::cuda
