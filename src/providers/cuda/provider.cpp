#include "providers/cuda/provider.hpp"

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

class CudaProvider final : public Provider {
 public:
  explicit CudaProvider(std::shared_ptr<CudaDevice> device) : kernels_(make_kernels(std::move(device))) {}

  std::string_view name() const override { return "cuda"; }
  std::string_view display_name() const override { return "CUDA"; }
  DeviceId device() const override { return kernels_.device->id(); }
  std::shared_ptr<Device> memory() const override { return kernels_.device; }

  Support supports(const Node& node) const override {
    return support_for(node, kernels_.registry, [&](const TypeInfo& type) -> std::optional<std::string> {
      if (!type.dims || type.dims->size() <= kMaxAxes) return std::nullopt;
      return not_implemented(node, fmt::format("for more than {} dimensions", kMaxAxes));
    });
  }

  void optimize(Graph& graph, const PassContext& context) const override {
    static const PassList kPasses = gpu_passes({kMaxOperands, kMaxOperations});
    run_passes(graph, kPasses, context);
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const override {
    return kernels_.registry.create(setup);
  }

 private:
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
