// wgpu-native's objects and strings in C++ terms.
#pragma once

#include <wgpu.h>

#include <memory>
#include <string>
#include <string_view>

namespace ferrule::detail::webgpu {

struct Release {
  void operator()(WGPUInstance object) const { wgpuInstanceRelease(object); }
  void operator()(WGPUAdapter object) const { wgpuAdapterRelease(object); }
  void operator()(WGPUBuffer object) const { wgpuBufferRelease(object); }
  void operator()(WGPUShaderModule object) const { wgpuShaderModuleRelease(object); }
  void operator()(WGPUBindGroupLayout object) const { wgpuBindGroupLayoutRelease(object); }
  void operator()(WGPUPipelineLayout object) const { wgpuPipelineLayoutRelease(object); }
  void operator()(WGPUComputePipeline object) const { wgpuComputePipelineRelease(object); }
  void operator()(WGPUBindGroup object) const { wgpuBindGroupRelease(object); }
  void operator()(WGPUCommandEncoder object) const { wgpuCommandEncoderRelease(object); }
  void operator()(WGPUCommandBuffer object) const { wgpuCommandBufferRelease(object); }
  void operator()(WGPUComputePassEncoder pass) const {
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
  }
};

/// It must go on the thread of its device.
template <typename Pointer>
using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, Release>;

inline WGPUStringView to_view(std::string_view text) { return {text.data(), text.size()}; }

/// As one line.
std::string to_text(WGPUStringView view);

}  // namespace ferrule::detail::webgpu
