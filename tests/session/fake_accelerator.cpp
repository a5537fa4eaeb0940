#include "session/fake_accelerator.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace ferrule {
namespace {

/// The addresses are this many that nothing may touch, and the bytes of each lie this far behind it.
constexpr std::size_t kCapacity = std::size_t{16} << 20U;

std::byte* behind(const std::byte* address) { return const_cast<std::byte*>(address) + kCapacity; }

std::span<float> elements(const Tensor& tensor) {
  return {reinterpret_cast<float*>(behind(tensor.bytes())), static_cast<std::size_t>(tensor.element_count())};
}

float apply(const std::string& type, float a, float b) {
  if (type == "Add") return a + b;
  if (type == "Mul") return a * b;
  if (type == "Neg") return -a;
  return type == "Relu" ? std::max(a, 0.0F) : a;
}

}  // namespace

class FakeAccelerator::Memory final : public DeviceMemory {
 public:
  explicit Memory(FakeAccelerator& owner) : owner_(owner), queue_(owner.queue) {}

  std::shared_ptr<std::byte> allocate(std::size_t size) override {
    const std::size_t offset = owner_.used_.fetch_add((size + 63) / 64 * 64);
    if (owner_.failure == Failure::Allocation || offset + size > kCapacity) return nullptr;
    ++owner_.live_allocations;
    return {owner_.addresses_ + offset,
            [&owner = owner_](std::byte* /*address*/) { --owner.live_allocations; }};
  }
  void upload(const std::byte* host, std::byte* device, std::size_t size) override {
    owner_.fail_if(Failure::Upload);
    ++owner_.uploads;
    owner_.uploaded_bytes += size;
    queue_->emplace_back(
        [device, bytes = std::vector(host, host + size)] { std::ranges::copy(bytes, behind(device)); });
  }
  void download(const std::byte* device, std::byte* host, std::size_t size) override {
    ++owner_.downloads;
    queue_->emplace_back([=] { std::memcpy(host, behind(device), size); });
  }
  void copy(const std::byte* from, std::byte* to, std::size_t size) override {
    queue_->emplace_back([=] { std::memmove(behind(to), behind(from), size); });
  }
  void synchronize() override {
    for (const auto& work : std::exchange(*queue_, {})) work();
  }

 private:
  FakeAccelerator& owner_;
  std::shared_ptr<Queue> queue_;
};

class FakeAccelerator::Kernels final : public NodeProvider {
 public:
  explicit Kernels(FakeAccelerator& owner)
      : owner_(owner), queue_(owner.queue), memory_(std::make_shared<Memory>(owner)) {}

  NodeSupport supports(const NodeInfo& node) const override {
    if (!owner_.operators.contains(node.op_type)) return {"it has no " + node.op_type};
    if (node.inputs[0].dtype != DataType::Float32) return {"it has only float32"};
    return {.cost = NodeCost{.launch_seconds = 0.5}};
  }

  NodeKernel create_kernel(const NodeInfo& node) const override {
    owner_.fail_if(Failure::Build);
    return [this, type = node.op_type](std::span<const Tensor> inputs, std::span<Tensor> outputs) {
      const bool may_fail = ++owner_.launches > owner_.good_launches;
      if (may_fail) owner_.fail_if(Failure::Launch);
      if (outputs[0].dtype() == DataType::Undefined) {
        const std::shared_ptr<std::byte> bytes = memory_->allocate(inputs[0].byte_size());
        outputs[0] = Tensor::view(bytes.get(), DataType::Float32, inputs[0].shape(), bytes, owner_.device);
      }
      const std::span<float> a = elements(inputs[0]);
      const std::span<float> b = type == "Add" || type == "Mul" ? elements(inputs[1]) : a;
      queue_->emplace_back([this, type, may_fail, a, b, y = elements(outputs[0])] {
        if (may_fail) owner_.fail_if(Failure::Queue);
        for (std::size_t i = 0; i < y.size(); ++i) y[i] = apply(type, a[i % a.size()], b[i % b.size()]);
      });
    };
  }

  std::shared_ptr<DeviceMemory> memory() const override { return memory_; }

 private:
  FakeAccelerator& owner_;
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<Memory> memory_;
};

FakeAccelerator::FakeAccelerator(std::string provider, std::uint32_t id)
    : name(std::move(provider)),
      device{DeviceType::custom(id)},
      addresses_(static_cast<std::byte*>(
          mmap(nullptr, 2 * kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  mprotect(behind(addresses_), kCapacity, PROT_READ | PROT_WRITE);
}

FakeAccelerator::~FakeAccelerator() { munmap(addresses_, 2 * kCapacity); }

ProviderEntry FakeAccelerator::entry() {
  return {.name = name, .device = device, .start = [this](const ProviderSettings& given) {
            fail_if(Failure::Start);
            settings = given;
            queue = std::make_shared<Queue>();
            return std::make_shared<Kernels>(*this);
          }};
}

Options FakeAccelerator::options(ProviderSelection selection) {
  Options result{.providers = std::move(selection)};
  result.registry.register_provider(entry());
  return result;
}

std::vector<float> FakeAccelerator::peek(const Tensor& tensor) const {
  if (tensor.device() != device) throw std::invalid_argument("the tensor is not on this device");
  const std::span<const float> values = elements(tensor);
  return {values.begin(), values.end()};
}

void FakeAccelerator::fail_if(Failure now) const {
  if (failure == now) throw Error(failure_code, name + " is out of order");
}

}  // namespace ferrule
