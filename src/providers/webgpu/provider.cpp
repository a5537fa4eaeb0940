#include "ir/least_bytes.hpp"
#include "passes/pipelines.hpp"
#include "providers/webgpu/kernels.hpp"
#include "runtime/provider_module.hpp"

namespace ferrule::detail::webgpu {
namespace {

// Beyond this, the shader of a chain takes long to compile and gains little.
constexpr std::size_t kMaxOperations = 32;
// A few kernels add an axis of their own.
constexpr std::size_t kMaxAxes = kMaxRank - 1;

Kernels make_kernels(std::shared_ptr<Queue> queue) {
  Kernels kernels{{}, std::move(queue)};
  add_elementwise_kernels(kernels);
  add_matmul_kernels(kernels);
  add_movement_kernels(kernels);
  add_row_kernels(kernels);
  add_window_kernels(kernels);
  return kernels;
}

/// Float16 is only cast, so that its arithmetic is widened to float32 and stays on the device.
std::optional<std::string> check_value(const Node& node, const TypeInfo& type, const AdapterInfo& adapter) {
  using enum DataType;
  const DataType dtype = type.dtype;
  const bool is_known =
      dtype == Float32 || dtype == Int32 || dtype == Int64 || dtype == Bool || dtype == Undefined;
  if (!is_known && !(dtype == Float16 && node.is("Cast"))) {
    return dtype == Float16 || dtype == UInt32 ? not_implemented(node, fmt::format("for {}", dtype))
                                               : fmt::format("WGSL has no {}", dtype);
  }
  if (!type.dims) return std::nullopt;
  if (type.dims->size() > kMaxAxes)
    return not_implemented(node, fmt::format("for more than {} dimensions", kMaxAxes));
  if (least_bytes(type) <= static_cast<double>(adapter.tensor_bytes)) return std::nullopt;
  return fmt::format("{} is past the adapter's limit of {} bytes for a tensor", type, adapter.tensor_bytes);
}

class WebGpuProvider final : public Provider {
 public:
  explicit WebGpuProvider(const WebGpuOptions& options)
      : kernels_(make_kernels(std::make_shared<Queue>(options))) {}

  std::string_view name() const override { return "webgpu"; }
  std::string_view display_name() const override { return "WebGPU"; }
  DeviceId device() const override { return kernels_.device->id(); }
  std::string hardware() const override { return adapter().name; }
  std::shared_ptr<Device> memory() const override { return kernels_.device; }
  bool computes_in_float32() const override { return true; }

  Support supports(const Node& node) const override {
    return support_for(node, kernels_.registry,
                       [&](const TypeInfo& type) { return check_value(node, type, adapter()); });
  }

  void optimize(Graph& graph, const PassContext& context) const override {
    // The result of a chain takes one binding.
    run_passes(graph, gpu_passes({kMaxBindings - 1, kMaxOperations, adapter().tensor_bytes}), context);
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const override {
    return kernels_.registry.create(setup);
  }

 private:
  const AdapterInfo& adapter() const { return kernels_.device->gpu().adapter(); }

  Kernels kernels_;
};

std::shared_ptr<const Provider> start(const ProviderChoice& /*choice*/, const Options& options) {
  return std::make_shared<WebGpuProvider>(options.webgpu);
}

bool has_operator(std::string_view op_type) {
  static const Kernels kKernels = make_kernels(nullptr);
  return kKernels.registry.earliest_since_version(op_type, "").has_value();
}

constexpr ProviderModule kModule = {.start = start, .has_operator = has_operator};

}  // namespace
}  // namespace ferrule::detail::webgpu

const ferrule::detail::ProviderModule* ferrule_provider_module() { return &ferrule::detail::webgpu::kModule; }
