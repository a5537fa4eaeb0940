// What the seam's opaque types are. They are made and destroyed on the device's thread.
#pragma once

#include "providers/webgpu/wgpu/connection.hpp"

namespace ferrule::detail::webgpu {

constexpr std::size_t padded(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

class Buffer {
 public:
  Handle<WGPUBuffer> handle;
  std::size_t size = 0;
};

class Pipeline {
 public:
  Pipeline(Connection& connection, const std::string& source, const std::vector<bool>& is_read_only);

  Handle<WGPUBindGroupLayout> layout;
  Handle<WGPUComputePipeline> handle;
};

class Dispatch {
 public:
  Dispatch(std::shared_ptr<const Launch> launch, std::vector<Binding> bindings)
      : launch_(std::move(launch)), bindings_(std::move(bindings)) {}

  void encode(Connection& connection, WGPUComputePassEncoder pass);

 private:
  void make_group(Connection& connection);

  std::shared_ptr<const Launch> launch_;
  std::vector<Binding> bindings_;
  Handle<WGPUBindGroup> group_;
};

}  // namespace ferrule::detail::webgpu
