// Runs a model's Relu nodes on a make-believe accelerator:  toy_provider examples/shapes/shapes.onnx
#include <algorithm>
#include <cmath>
#include <cstring>
#include <ferrule/ferrule.hpp>
#include <iostream>
#include <new>

namespace {

/// A real one would call its driver here.
class ToyMemory final : public ferrule::DeviceMemory {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t size) override {
    constexpr std::align_val_t kAlignment{64};
    return {static_cast<std::byte*>(operator new(size, kAlignment)),
            [](std::byte* bytes) { operator delete(bytes, kAlignment); }};
  }
  void upload(const std::byte* host, std::byte* device, std::size_t size) override {
    copy(host, device, size);
  }
  void download(const std::byte* device, std::byte* host, std::size_t size) override {
    copy(device, host, size);
  }
  void copy(const std::byte* from, std::byte* to, std::size_t size) override { std::memcpy(to, from, size); }
  void synchronize() override {}
};

class ToyProvider final : public ferrule::NodeProvider {
 public:
  ferrule::NodeSupport supports(const ferrule::NodeInfo& node) const override {
    if (node.op_type != "Relu" || !node.domain.empty()) return {"it has only Relu"};
    if (node.inputs[0].dtype != ferrule::DataType::Float32) return {"it has only float32"};
    return {};
  }

  ferrule::NodeKernel create_kernel(const ferrule::NodeInfo& /*node*/) const override {
    return [](std::span<const ferrule::Tensor> inputs, std::span<ferrule::Tensor> outputs) {
      std::ranges::transform(inputs[0].values<float>(), outputs[0].data<float>(),
                             [](float x) { return std::max(x, 0.0F); });
    };
  }

  std::shared_ptr<ferrule::DeviceMemory> memory() const override { return std::make_shared<ToyMemory>(); }
};

std::shared_ptr<ferrule::NodeProvider> start(const ferrule::ProviderSettings& settings) {
  if (!settings.empty()) throw std::invalid_argument("it has no option " + settings.begin()->first);
  return std::make_shared<ToyProvider>();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: toy_provider shapes.onnx\n";
    return 2;
  }
  std::vector<float> disc;
  for (int i = 0; i < 3 * 32 * 32; ++i)
    disc.push_back(std::hypot(i % 32 - 16, i / 32 % 32 - 16) < 10 ? 1 : 0);

  try {
    ferrule::Options options{.providers = ferrule::Auto{"toy", "cpu"}};
    options.registry.register_provider(
        {.name = "toy", .device = {ferrule::DeviceType::custom(1)}, .start = start});
    const ferrule::Session session(argv[1], options);
    const auto outputs = session.run({{"image", ferrule::Tensor::view(disc, {1, 3, 32, 32})}});
    const auto probabilities = outputs["probabilities"].tensor().values<float>();
    const auto on_toy = std::ranges::count(session.placement(), "toy", &ferrule::NodePlacement::provider);
    std::cout << on_toy << " nodes ran on toy, and the class is "
              << std::ranges::max_element(probabilities) - probabilities.begin() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
