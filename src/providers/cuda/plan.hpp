#pragma once

#include "providers/cuda/axes.hpp"
#include "providers/cuda/device.hpp"
#include "runtime/gpu/kernels.hpp"
#include "runtime/gpu/support.hpp"

namespace ferrule::detail::cuda {

class Plan final : public gpu::Plan {
 public:
  using OwnDevice = CudaDevice;

  Plan(CudaDevice& device, KernelContext* context);

  CudaDevice& device() const { return static_cast<CudaDevice&>(any_device()); }

  /// Timing candidates pays only for work that is large, and whose shapes will not change.
  Choice choice_for(double multiply_adds) const;

  void copy(DataType type, const Shape& sizes, const Strided& from, const Strided& to) override;
  void pad(const PaddedCopy& padding) override;
  void fill(const Tensor& element, std::int64_t count, Place to) override;
  void gather(const Operand& from, std::size_t axis, const Operand& indices, Place to) override;
  void elementwise(std::span<const Operand> operands, const ElementOperations& operations,
                   const Operand& result) override;

  /// `bind(args, addresses)` fills in the pointers before each launch.
  template <typename Args, typename Bind>
  void launch(const Args& args, Bind bind) {
    add([stream = &device().gpu(), args, bind](const Addresses& at) {
      Args bound = args;
      bind(bound, at);
      stream->launch(bound);
    });
  }
  /// For a kernel with only a source and a result.
  template <typename Args>
  void launch(const Args& args, Place source, Place result) {
    launch(args, [=](Args& bound, const Addresses& at) {
      bound.source = at(source);
      bound.result = at(result);
    });
  }
};

using PlannedKernel = gpu::PlannedKernel<Plan>;
using Kernels = gpu::Kernels<Plan>;

/// Accepts nodes whose first input is float32 or float16.
std::optional<std::string> check_floats(const Node& node);

/// The largest power of two, up to 16, that divides this many bytes.
inline std::int64_t unit_dividing(std::int64_t bytes) { return (bytes | 16) & -(bytes | 16); }

}  // namespace ferrule::detail::cuda
