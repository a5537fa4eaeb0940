#include "providers/webgpu/wgpu/adapters.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/fail.hpp"

namespace ferrule::detail::webgpu {
namespace {

// Mesa's llvmpipe leaves a shader's loops, without a word, once they have gone round this often in all.
constexpr std::int64_t kLlvmpipeIterations = 65535;

struct Candidate {
  Adapter adapter;
  /// The likelier to be fast, the lower.
  std::ptrdiff_t rank;
};

std::string_view backend_name(WGPUBackendType backend) {
  return backend == WGPUBackendType_Metal   ? "Metal"
         : backend == WGPUBackendType_D3D12 ? "Direct3D 12"
                                            : "Vulkan";
}

Candidate examine(WGPUAdapter handle) {
  constexpr std::array kOrder = {WGPUAdapterType_DiscreteGPU, WGPUAdapterType_IntegratedGPU,
                                 WGPUAdapterType_Unknown, WGPUAdapterType_CPU};
  Adapter adapter{Handle<WGPUAdapter>(handle), {}};
  WGPUAdapterInfo given{};
  wgpuAdapterGetInfo(handle, &given);
  wgpuAdapterGetLimits(handle, &adapter.limits);
  AdapterInfo& info = adapter.info;
  info.is_software = given.adapterType == WGPUAdapterType_CPU;
  info.name = fmt::format("{} on {}{}", to_text(given.device), backend_name(given.backendType),
                          info.is_software ? ", in software" : "");
  info.buffer_bytes = adapter.limits.maxBufferSize;
  // Shaders count in 32 bits with a sign, and bindings are whole vectors.
  info.tensor_bytes = std::min({adapter.limits.maxStorageBufferBindingSize, info.buffer_bytes,
                                (std::uint64_t{1} << 31U) - (1U << 16U)}) /
                      kVectorBytes * kVectorBytes;
  if (info.name.starts_with("llvmpipe")) info.loop_iterations = kLlvmpipeIterations;
  const std::ptrdiff_t rank = std::ranges::find(kOrder, given.adapterType) - kOrder.begin();
  wgpuAdapterInfoFreeMembers(given);
  return {std::move(adapter), rank};
}

// Mesa has a layer that puts the desktop's GPU first, and prints errors where there is no desktop. Only the
// environment can turn it off.
void spare_mesa_the_desktop() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (std::ranges::none_of(std::array{"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"}, is_set))
    setenv("NODEVICE_SELECT", "1", 0);
}

std::vector<Candidate> find_adapters() {
  spare_mesa_the_desktop();
  // OpenGL would list each GPU a second time, with lower limits.
  WGPUInstanceExtras extras{};
  extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
  extras.backends = WGPUInstanceBackend_Primary;
  extras.flags = WGPUInstanceFlag_DiscardHalLabels;
  WGPUInstanceDescriptor descriptor{};
  descriptor.nextInChain = &extras.chain;
  const Handle<WGPUInstance> instance(wgpuCreateInstance(&descriptor));
  std::vector<WGPUAdapter> handles(wgpuInstanceEnumerateAdapters(instance.get(), nullptr, nullptr));
  if (!handles.empty()) wgpuInstanceEnumerateAdapters(instance.get(), nullptr, handles.data());
  std::vector<Candidate> candidates;
  std::ranges::transform(handles, std::back_inserter(candidates), examine);
  std::ranges::stable_sort(candidates, {}, &Candidate::rank);
  return candidates;
}

}  // namespace

Adapter choose_adapter(const WebGpuOptions& options) {
  std::vector<Candidate> candidates = find_adapters();
  if (candidates.empty()) {
    fail(ErrorCode::NotFound,
         "there is no adapter. Install your GPU's Vulkan driver and libvulkan.so.1; see docs/webgpu.md.");
  }
  if (options.device_id < 0 || options.device_id >= std::ssize(candidates)) {
    std::vector<std::string> names;
    names.reserve(candidates.size());
    for (const Candidate& candidate : candidates)
      names.push_back(fmt::format("{} is {}", names.size(), candidate.adapter.info.name));
    fail(ErrorCode::InvalidArgument, "webgpu.device_id is {}, which is no adapter: {}", options.device_id,
         fmt::join(names, "; "));
  }
  Adapter& adapter = candidates[static_cast<std::size_t>(options.device_id)].adapter;
  require_allowed(adapter.info, options);
  return std::move(adapter);
}

void require_allowed(const AdapterInfo& adapter, const WebGpuOptions& options) {
  if (!adapter.is_software || options.allow_software) return;
  fail(ErrorCode::NotFound,
       "adapter {} is no GPU, but {}. To use it all the same, set webgpu.allow_software, pass "
       "--webgpu-allow-software, or give WebGpuExecutionProvider the option allow_software.",
       options.device_id, adapter.name);
}

}  // namespace ferrule::detail::webgpu
