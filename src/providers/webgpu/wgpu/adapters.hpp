#pragma once

#include "ferrule/options.hpp"
#include "providers/webgpu/gpu.hpp"
#include "providers/webgpu/wgpu/handles.hpp"

namespace ferrule::detail::webgpu {

struct Adapter {
  Handle<WGPUAdapter> handle;
  AdapterInfo info;
  WGPULimits limits{};
};

/// The adapter that the options name. If there is none, the error lists those that there are.
Adapter choose_adapter(const WebGpuOptions& options);

/// It is an error if the adapter runs on the CPU, and the options do not allow that.
void require_allowed(const AdapterInfo& adapter, const WebGpuOptions& options);

}  // namespace ferrule::detail::webgpu
