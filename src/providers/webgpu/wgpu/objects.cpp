#include "providers/webgpu/wgpu/objects.hpp"

namespace ferrule::detail::webgpu {
namespace {

Handle<WGPUBindGroupLayout> make_layout(WGPUDevice device, const std::vector<bool>& is_read_only) {
  std::vector<WGPUBindGroupLayoutEntry> entries(1 + is_read_only.size());
  for (std::uint32_t i = 0; i < entries.size(); ++i) {
    entries[i].binding = i;
    entries[i].visibility = WGPUShaderStage_Compute;
    entries[i].buffer.type = i == 0                ? WGPUBufferBindingType_Uniform
                             : is_read_only[i - 1] ? WGPUBufferBindingType_ReadOnlyStorage
                                                   : WGPUBufferBindingType_Storage;
  }
  WGPUBindGroupLayoutDescriptor descriptor{};
  descriptor.entryCount = entries.size();
  descriptor.entries = entries.data();
  return Handle<WGPUBindGroupLayout>(wgpuDeviceCreateBindGroupLayout(device, &descriptor));
}

Handle<WGPUShaderModule> make_module(WGPUDevice device, const std::string& source) {
  WGPUShaderSourceWGSL text{};
  text.chain.sType = WGPUSType_ShaderSourceWGSL;
  text.code = to_view(source);
  WGPUShaderModuleDescriptor descriptor{};
  descriptor.nextInChain = &text.chain;
  return Handle<WGPUShaderModule>(wgpuDeviceCreateShaderModule(device, &descriptor));
}

WGPUBindGroupEntry entry_for(std::size_t binding, WGPUBuffer buffer, std::size_t offset, std::size_t size) {
  WGPUBindGroupEntry entry{};
  entry.binding = static_cast<std::uint32_t>(binding);
  entry.buffer = buffer;
  entry.offset = offset;
  entry.size = padded(size, kVectorBytes);
  return entry;
}

}  // namespace

Pipeline::Pipeline(Connection& connection, const std::string& source, const std::vector<bool>& is_read_only)
    : layout(make_layout(connection.device(), is_read_only)) {
  const Handle<WGPUShaderModule> module = make_module(connection.device(), source);
  connection.check();
  WGPUBindGroupLayout only = layout.get();
  WGPUPipelineLayoutDescriptor groups{};
  groups.bindGroupLayoutCount = 1;
  groups.bindGroupLayouts = &only;
  const Handle<WGPUPipelineLayout> whole(wgpuDeviceCreatePipelineLayout(connection.device(), &groups));
  WGPUComputePipelineDescriptor descriptor{};
  descriptor.layout = whole.get();
  descriptor.compute.module = module.get();
  descriptor.compute.entryPoint = to_view("main");
  handle.reset(wgpuDeviceCreateComputePipeline(connection.device(), &descriptor));
  connection.check();
}

void Dispatch::encode(Connection& connection, WGPUComputePassEncoder pass) {
  if (!group_) make_group(connection);
  wgpuComputePassEncoderSetPipeline(pass, launch_->pipeline->handle.get());
  wgpuComputePassEncoderSetBindGroup(pass, 0, group_.get(), 0, nullptr);
  wgpuComputePassEncoderDispatchWorkgroups(pass, launch_->groups[0], launch_->groups[1], 1);
}

void Dispatch::make_group(Connection& connection) {
  const std::size_t size = std::span(launch_->parameters).size_bytes();
  const Handle<WGPUBuffer> parameters =
      connection.create_buffer(padded(size, kVectorBytes), WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
  wgpuQueueWriteBuffer(connection.queue(), parameters.get(), 0, launch_->parameters.data(), size);
  std::vector<WGPUBindGroupEntry> entries = {entry_for(0, parameters.get(), 0, size)};
  for (const auto& [start, bytes] : bindings_)
    entries.push_back(entry_for(entries.size(), start.buffer->handle.get(), start.offset, bytes));
  WGPUBindGroupDescriptor descriptor{};
  descriptor.layout = launch_->pipeline->layout.get();
  descriptor.entryCount = entries.size();
  descriptor.entries = entries.data();
  Handle<WGPUBindGroup> group(wgpuDeviceCreateBindGroup(connection.device(), &descriptor));
  connection.check();
  group_ = std::move(group);
}

}  // namespace ferrule::detail::webgpu
