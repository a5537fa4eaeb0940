#include "session/user_provider.hpp"

#include <algorithm>

#include "base/buffer.hpp"
#include "base/tensor_access.hpp"
#include "ops/custom.hpp"
#include "ops/operators.hpp"
#include "session/node_info.hpp"

namespace ferrule::detail {
namespace {

void call(std::string_view part, FunctionRef<void()> body) {
  call_user_code(part, ErrorCode::ProviderFailure, body);
}

class UserDevice final : public Device {
 public:
  UserDevice(DeviceId id, std::shared_ptr<DeviceMemory> memory) : id_(id), memory_(std::move(memory)) {}

  DeviceId id() const override { return id_; }

  std::shared_ptr<std::byte> allocate(std::size_t size) override {
    std::shared_ptr<std::byte> bytes;
    call("allocation", [&] { bytes = memory_->allocate(size); });
    if (!bytes) fail(ErrorCode::OutOfMemory, "{} cannot allocate {} bytes", id_, size);
    if (reinterpret_cast<std::uintptr_t>(bytes.get()) % kAlignment != 0)
      fail(ErrorCode::ProviderFailure, "{} gave memory that is not aligned to {} bytes", id_, kAlignment);
    return bytes;
  }

  void copy(CopyKind kind, const std::byte* from, std::byte* to, std::size_t size) override {
    switch (kind) {
      case CopyKind::Upload: return call("upload", [&] { memory_->upload(from, to, size); });
      case CopyKind::Download: return call("download", [&] { memory_->download(from, to, size); });
      case CopyKind::Within: return call("copy", [&] { memory_->copy(from, to, size); });
    }
  }

  void synchronize() override {
    call("queue", [&] { memory_->synchronize(); });
  }

 private:
  DeviceId id_;
  std::shared_ptr<DeviceMemory> memory_;
};

class UserKernel final : public Kernel {
 public:
  explicit UserKernel(NodeKernel kernel) : kernel_(std::move(kernel)) {}

  void prepare(KernelContext& context) const override {
    context.set_plan(
        Arguments{std::vector<Tensor>(context.input_count()), std::vector<Tensor>(context.output_count())});
  }

  void run(const KernelContext& context) const override {
    const auto& arguments = context.plan<Arguments>();
    for (std::size_t i = 0; i < context.input_count(); ++i) {
      if (context.has_input(i)) arguments.inputs[i] = context.input(i);
    }
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (context.has_output(i)) arguments.outputs[i] = context.output(i);
    }
    call("kernel", [&] { kernel_(arguments.inputs, arguments.outputs); });
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (context.has_output(i) && arguments.outputs[i].bytes() != context.output(i).bytes())
        fail(ErrorCode::ProviderFailure, "its kernel replaced output {}, and must fill it instead", i);
    }
    // A handle that stayed here would keep a result of this run alive, and shared.
    std::ranges::fill(arguments.inputs, Tensor());
    std::ranges::fill(arguments.outputs, Tensor());
  }

 private:
  /// One executor's, so that a run does not allocate them.
  struct Arguments {
    mutable std::vector<Tensor> inputs;
    mutable std::vector<Tensor> outputs;
  };

  NodeKernel kernel_;
};

/// Runs an operator that has no shape rule, so the user's kernel makes the outputs.
class UnknownOperatorKernel final : public Kernel {
 public:
  UnknownOperatorKernel(NodeKernel kernel, DeviceId home) : kernel_(std::move(kernel)), home_(home) {}

  bool is_dynamic() const override { return true; }

  void run(const KernelContext& context) const override {
    std::vector<Tensor> inputs(context.input_count());
    std::vector<Tensor> outputs(context.output_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (context.has_input(i)) inputs[i] = context.input(i);
    }
    call("kernel", [&] { kernel_(inputs, outputs); });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!context.has_output(i)) continue;
      check(outputs[i], i, context.node().outputs[i]->type.dtype);
      *context.output_values()[i] = std::move(outputs[i]);
    }
  }

 private:
  void check(const Tensor& result, std::size_t index, DataType declared) const {
    const bool is_own = TensorAccess::owners(result) == 1 || result.byte_size() == 0;
    if (result.dtype() == DataType::Undefined || result.device() != home_ || !is_own) {
      fail(ErrorCode::ProviderFailure,
           "its kernel must assign output {} a new tensor on {} that owns its memory", index, home_);
    }
    if (declared != DataType::Undefined && result.dtype() != declared)
      fail(ErrorCode::ProviderFailure, "its kernel gave {} for output {}, and the model says {}", result,
           index, declared);
  }

  NodeKernel kernel_;
  DeviceId home_;
};

bool is_unknown_operator(const Node& node) {
  return !builtin_operators().earliest_since_version(node.op_type, node.domain);
}

class UserProvider final : public Provider {
 public:
  UserProvider(const ProviderEntry& entry, std::shared_ptr<const NodeProvider> provider,
               std::shared_ptr<Device> memory)
      : name_(entry.name),
        display_name_(printable(entry.name)),
        device_(entry.device),
        provider_(std::move(provider)),
        memory_(std::move(memory)) {}

  std::string_view name() const override { return name_; }
  std::string_view display_name() const override { return display_name_; }
  DeviceId device() const override { return device_; }
  std::shared_ptr<Device> memory() const override { return memory_; }

  Support supports(const Node& node) const override {
    // It never gets a kernel, and is better reported for its fault.
    if (node.op != nullptr && node.fault) return {};
    if (std::optional<std::string> reason = why_not_asked(node)) return {std::move(reason)};
    NodeSupport answer;
    try {
      call("check", [&] { answer = provider_->supports(to_node_info(node)); });
    } catch (const Error& error) {
      return {error.what()};
    }
    return to_support(answer);
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const override {
    NodeKernel kernel;
    call("factory", [&] { kernel = provider_->create_kernel(to_node_info(setup.node())); });
    if (!kernel)
      fail(ErrorCode::ProviderFailure, "the provider accepted the node, and made no kernel for it");
    if (is_unknown_operator(setup.node()))
      return std::make_unique<UnknownOperatorKernel>(std::move(kernel), memory_ ? device_ : DeviceId{});
    return std::make_unique<UserKernel>(std::move(kernel));
  }

 private:
  std::optional<std::string> why_not_asked(const Node& node) const {
    const std::string type = qualified_type(node);
    if (node.custom) return fmt::format("{} is a custom operator, and those run on the CPU", type);
    if (!is_unknown_operator(node) && (node.op == nullptr || node.op->rule == nullptr))
      return fmt::format("Ferrule has no shape rule for this {}, by which to size its outputs", type);
    if (!node.subgraphs.empty()) return fmt::format("{} has subgraphs", type);
    for (const auto* edges : {&node.inputs, &node.outputs}) {
      for (const Edge* edge : *edges) {
        if (edge == nullptr) continue;
        const TypeInfo& value = edge->type;
        const bool lacks_type = value.dtype == DataType::Undefined && edges == &node.inputs;
        if (value.kind != ValueKind::Tensor || lacks_type || (memory_ && value.dtype == DataType::String))
          return fmt::format("{} works on {}, which the provider cannot be given", type, value);
      }
    }
    return std::nullopt;
  }

  std::string name_;
  std::string display_name_;
  DeviceId device_;
  std::shared_ptr<const NodeProvider> provider_;
  std::shared_ptr<Device> memory_;
};

}  // namespace

std::shared_ptr<const Provider> start_user_provider(const ProviderEntry& entry,
                                                    const ProviderSettings& settings) {
  std::shared_ptr<const NodeProvider> provider;
  std::shared_ptr<DeviceMemory> memory;
  call("start", [&] {
    provider = entry.start(settings);
    if (provider) memory = provider->memory();
  });
  if (!provider) fail(ErrorCode::ProviderFailure, "its function `start` gave no provider");
  if (memory && entry.device.type.is_host_accessible()) {
    fail(ErrorCode::InvalidArgument,
         "it has memory of its own, but its device {} is one that the host reads. Give it another, such as "
         "DeviceType::custom(1).",
         entry.device);
  }
  return std::make_shared<UserProvider>(
      entry, std::move(provider), memory ? std::make_shared<UserDevice>(entry.device, memory) : nullptr);
}

}  // namespace ferrule::detail
