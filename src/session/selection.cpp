#include "session/selection.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/text.hpp"
#include "providers/cpu/provider.hpp"
#include "session/modules.hpp"

namespace ferrule {

ProviderSelection default_providers() { return Auto{"cpu"}; }

namespace detail {
namespace {

struct KnownProvider {
  std::string_view name;
  std::string_view display_name;
  /// Null for a provider that this build does not have.
  std::shared_ptr<const Provider> (*start)(const Options&) = nullptr;
};

constexpr auto kKnownProviders = std::to_array<KnownProvider>({
    {"cpu", "CPU", [](const Options& options) { return cpu::make_provider(options.cpu); }},
    {"cuda", "CUDA", [](const Options& options) { return load_module("cuda").start("cuda", options); }},
    {"tensorrt", "TensorRT"},
    {"webgpu", "WebGPU"},
    {"openvino", "OpenVINO"},
    {"coreml", "CoreML"},
    {"directml", "DirectML"},
    {"rocm", "ROCm"},
    {"qnn", "QNN"},
    {"mlx", "MLX"},
    {"onnxruntime", "ONNX Runtime"},
});

std::string provider_names(bool in_this_build) {
  std::vector<std::string_view> names;
  for (const KnownProvider& known : kKnownProviders) {
    if ((known.start != nullptr) == in_this_build) names.push_back(known.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::vector<const KnownProvider*> look_up(std::span<const ProviderChoice> choices) {
  if (choices.empty())
    fail(ErrorCode::InvalidArgument, "providers is empty. Name at least one, such as 'cpu'.");
  std::vector<const KnownProvider*> found;
  for (const ProviderChoice& choice : choices) {
    const auto* known =
        std::ranges::find(kKnownProviders, normalized_name(choice.name), &KnownProvider::name);
    if (known == kKnownProviders.end()) {
      fail(ErrorCode::InvalidArgument, "there is no provider named {}. This build has: {}. It lacks: {}.",
           quote(choice.name), provider_names(true), provider_names(false));
    }
    if (std::ranges::count(found, known) > 0) {
      fail(ErrorCode::InvalidArgument, "providers lists {} twice", known->display_name);
    }
    found.push_back(known);
  }
  return found;
}

}  // namespace

Selection start_providers(const Options& options) {
  const auto* required = std::get_if<Require>(&options.providers);
  const auto choices = required != nullptr ? std::span(&required->provider, 1)
                                           : std::span(std::get<Auto>(options.providers).providers);
  Selection selection;
  std::vector<std::string> causes;
  for (const KnownProvider* known : look_up(choices)) {
    try {
      if (known->start == nullptr) {
        fail(ErrorCode::ProviderFailure, "this build of Ferrule does not have it. Select 'cpu' instead.");
      }
      const std::shared_ptr<const Provider> provider = known->start(options);
      selection.providers.register_provider(provider);
      if (known->name == "cpu") selection.providers.set_host(provider);
    } catch (const Error& error) {
      causes.push_back(fmt::format("the {} provider cannot start: {}", known->display_name, error.what()));
      selection.events.push_back({std::string(known->name), causes.back()});
    }
  }
  if (selection.providers.priority().empty()) fail(ErrorCode::ProviderFailure, "{}", fmt::join(causes, "\n"));
  if (!selection.providers.host()) selection.providers.set_host(cpu::make_provider({}));
  for (const std::string& cause : causes) fmt::print(stderr, "ferrule: warning: {}\n", cause);
  return selection;
}

}  // namespace detail
}  // namespace ferrule
