#pragma once

#include "providers/webgpu/queue.hpp"
#include "runtime/gpu/kernels.hpp"
#include "runtime/gpu/support.hpp"

namespace ferrule::detail::webgpu {

using namespace gpu;

class Plan final : public gpu::Plan {
 public:
  using OwnDevice = Queue;

  Plan(Queue& queue, KernelContext* context) : gpu::Plan(queue, context) {}

  Queue& queue() const { return static_cast<Queue&>(any_device()); }

  void copy(DataType type, const Shape& sizes, const Strided& from, const Strided& to) override;
  void pad(const PaddedCopy& padding) override;
  void fill(const Tensor& element, std::int64_t count, Place to) override;
  void gather(const Operand& from, std::size_t axis, const Operand& indices, Place to) override;
  void elementwise(std::span<const Operand> operands, const ElementOperations& operations,
                   const Operand& result) override;
};

using PlannedKernel = gpu::PlannedKernel<Plan>;
using Kernels = gpu::Kernels<Plan>;

}  // namespace ferrule::detail::webgpu
