// Kernels that write a plan. `OwnPlan` is a provider's, and names its device as `OwnDevice`.
#pragma once

#include <memory>

#include "runtime/gpu/plan.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::gpu {

template <typename OwnPlan>
class PlannedKernel : public Kernel {
 public:
  using SharedDevice = std::shared_ptr<typename OwnPlan::OwnDevice>;

  explicit PlannedKernel(SharedDevice device) : device_(std::move(device)) {}

  void prepare(KernelContext& context) const final {
    OwnPlan plan(*device_, &context);
    write(plan);
    context.set_plan(std::move(plan));
  }
  void run(const KernelContext& context) const final { context.plan<OwnPlan>().run(); }

 protected:
  virtual void write(OwnPlan& plan) const = 0;

  using Packing = FunctionRef<void(OwnPlan&, Place from, Place to)>;
  /// Takes a constant input, and leaves it on the device as it is.
  Tensor upload_constant(KernelSetup& setup, std::size_t input) const {
    return upload(*device_, setup.take_constant(input));
  }
  /// Takes a constant input, and leaves `count` elements on the device in the order that `pack` gives them.
  Tensor pack_constant(KernelSetup& setup, std::size_t input, std::int64_t count, Packing pack) const {
    const Tensor written = upload_constant(setup, input);
    Tensor packed = allocate_on(*device_, written.dtype(), {count});
    if (count == 0) return packed;
    OwnPlan plan(*device_, nullptr);
    pack(plan, Place::of(written), Place::of(packed));
    plan.run();
    device_->synchronize();
    return packed;
  }

 private:
  SharedDevice device_;
};

/// The kernels of one provider. The device is null if it only answers what is supported.
template <typename OwnPlan>
struct Kernels {
  using Write = std::function<void(OwnPlan&)>;
  using SharedDevice = typename PlannedKernel<OwnPlan>::SharedDevice;

  KernelRegistry registry;
  SharedDevice device;

  /// A kernel that is one function.
  void add(std::string_view type, Write write, KernelCheck check, std::string_view domain = "") {
    const auto create = [own = device, write = std::move(write)](KernelSetup& /*setup*/) {
      return std::make_unique<FunctionKernel>(own, write);
    };
    registry.add(type, domain, 1, {create, std::move(check)});
  }

  template <typename KernelType>
  void add(std::string_view type, KernelCheck check, std::string_view domain = "") {
    const auto create = [own = device](KernelSetup& setup) {
      return std::make_unique<KernelType>(own, setup);
    };
    registry.add(type, domain, 1, {create, std::move(check)});
  }

 private:
  class FunctionKernel final : public PlannedKernel<OwnPlan> {
   public:
    FunctionKernel(SharedDevice own, Write function)
        : PlannedKernel<OwnPlan>(std::move(own)), function_(std::move(function)) {}

   private:
    void write(OwnPlan& plan) const override { function_(plan); }

    Write function_;
  };
};

}  // namespace ferrule::detail::gpu
