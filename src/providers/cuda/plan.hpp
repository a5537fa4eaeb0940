// What a kernel's `prepare` writes: the launches of one step, with all but their addresses filled in.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "providers/cuda/axes.hpp"
#include "providers/cuda/device.hpp"
#include "runtime/kernel_registry.hpp"

namespace ferrule::detail::cuda {

/// An address on the device that is known only in a run. With no offset it is aligned to `kAlignment`.
struct Place {
  enum class Kind : std::uint8_t { None, Input, Output, Scratch, Fixed };

  Kind kind = Kind::None;
  std::size_t index = 0;
  const std::byte* fixed = nullptr;
  std::int64_t offset = 0;

  static Place of(const Tensor& tensor) { return {.kind = Kind::Fixed, .fixed = tensor.bytes()}; }
  Place plus(std::int64_t bytes) const { return {kind, index, fixed, offset + bytes}; }
  explicit operator bool() const { return kind != Kind::None; }
};

/// Gives the addresses of places.
struct Addresses {
  const KernelContext* context;
  void* operator()(const Place& place) const;
};

class Plan {
 public:
  /// Without a context, all places must be fixed ones.
  Plan(CudaDevice& device, KernelContext* context) : device_(&device), context_(context) {}

  CudaDevice& device() const { return *device_; }
  const KernelContext& context() const { return *context_; }
  const Node& node() const { return context_->node(); }
  const Shape& shape(std::size_t input) const { return context_->input(input).shape(); }
  DataType dtype(std::size_t input = 0) const { return context_->input(input).dtype(); }
  const Tensor& result(std::size_t output = 0) const { return context_->output(output); }
  /// An input that the shape rule reads, and that is therefore on the host; null if it is omitted.
  const Tensor* value(std::size_t input) const {
    return context_->has_input(input) ? &context_->input(input) : nullptr;
  }

  /// No place if the node omits it.
  Place input(std::size_t index) const;
  Place output(std::size_t index = 0) const;
  Place scratch(DataType type, std::int64_t count);
  /// A copy on the device that lives as long as the plan.
  Place upload(const Tensor& table);

  /// Timing candidates pays only for work that is large, and whose shapes will not change.
  Choice choice_for(double multiply_adds) const;

  /// `bind(args, addresses)` fills in the pointers before each launch.
  template <typename Args, typename Bind>
  void launch(const Args& args, Bind bind) {
    add([gpu = &device_->gpu(), args, bind](const Addresses& at) {
      Args bound = args;
      bind(bound, at);
      gpu->launch(bound);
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
  void add(std::function<void(const Addresses&)> call) { calls_.push_back(std::move(call)); }

  void run() const;

 private:
  CudaDevice* device_;
  KernelContext* context_;
  std::vector<std::function<void(const Addresses&)>> calls_;
  std::vector<Tensor> tables_;
};

class PlannedKernel : public Kernel {
 public:
  explicit PlannedKernel(std::shared_ptr<CudaDevice> device) : device_(std::move(device)) {}

  void prepare(KernelContext& context) const final;
  void run(const KernelContext& context) const final { context.plan<Plan>().run(); }

 protected:
  virtual void write(Plan& plan) const = 0;

  using Packing = FunctionRef<void(Plan&, Place from, Place to)>;
  /// Takes a constant input, and leaves `count` elements on the device in the order that `pack` gives them.
  Tensor pack_constant(KernelSetup& setup, std::size_t input, std::int64_t count, Packing pack) const;

 private:
  std::shared_ptr<CudaDevice> device_;
};

/// The kernels of one provider. The device is null if it only answers what is supported.
struct Kernels {
  KernelRegistry registry;
  std::shared_ptr<CudaDevice> device;

  /// A kernel that is one function.
  void add(std::string_view type, void (*write)(Plan&), KernelCheck check, std::string_view domain = "");

  template <typename KernelType>
  void add(std::string_view type, KernelCheck check, std::string_view domain = "") {
    const auto create = [own = device](KernelSetup& setup) {
      return std::make_unique<KernelType>(own, setup);
    };
    registry.add(type, domain, 1, {create, std::move(check)});
  }
};

/// Accepts nodes whose first input is float32 or float16.
std::optional<std::string> check_floats(const Node& node);
/// "OPERATOR is not implemented ...", as a check's answer.
std::string not_implemented(const Node& node, std::string_view how);

}  // namespace ferrule::detail::cuda
