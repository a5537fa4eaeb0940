// The bridge: a provider that hands its regions to one of an installed ONNX Runtime's.
#include <algorithm>

#include "providers/ort/assignment.hpp"
#include "providers/ort/engines.hpp"
#include "providers/ort/plugins.hpp"
#include "providers/ort/support.hpp"
#include "runtime/nvidia_probe.hpp"
#include "runtime/provider_module.hpp"

namespace ferrule::detail::ort {
namespace {

class Bridge final : public RegionProvider {
 public:
  Bridge(Target target, bool refuse_cpu)
      : target_(std::move(target)), refuse_cpu_(refuse_cpu), probe_(target_.is_cpu()) {}

  std::string_view name() const override { return target_.name; }
  std::string_view display_name() const override { return target_.display_name; }
  DeviceId device() const override { return target_.device; }

  Support supports(const Node& node) const override {
    return {probe_.why_declined(node, write_options().newest_opset)};
  }

  std::vector<Support> survey(const Region& region) const override {
    // A node from a rewrite will be written in the opset of its neighbours, so it is tried in that one.
    std::int64_t opset = write_options().newest_opset;
    region.graph.for_each_node([&](const Node& node) {
      if (node.domain.empty()) opset = std::min(opset, node.opset);
    });
    std::vector<Support> answers(region.graph.node_id_limit());
    for (const Node* node : region.graph.nodes()) answers[node->id] = {probe_.why_declined(*node, opset)};
    return answers;
  }

  std::optional<std::vector<TypeInfo>> infer(const Region& region) const override {
    try {
      return RegionSession({}, write(region), region.weights).output_types();
    } catch (const Error&) {
      // The survey or the build will say why.
      return std::nullopt;
    }
  }

  CompiledRegion compile(const Region& region) const override {
    if (target_.is_cpu()) return {std::make_unique<RegionSession>(target_, write(region), region.weights)};
    return build_for_device(target_, region, write(region), {.refuse_cpu = refuse_cpu_});
  }

  std::optional<Engine> export_engine(const Region& region) const override {
    return ort::export_engine(target_, region);
  }
  bool loads_engines_of(std::string_view source) const override { return is_source_of(target_, source); }
  std::unique_ptr<Kernel> load_engine(const Region& region) const override {
    return ort::load_engine(target_, region);
  }

 private:
  static WrittenModel write(const Region& region) {
    return write_model(region.graph, region.weights, write_options());
  }

  Target target_;
  bool refuse_cpu_;
  SupportProbe probe_;
};

/// Adds what else the machine lacks, so that one message tells all that is to be done.
[[noreturn]] void fail_to_start(const ProviderChoice& choice, const Error& cause) {
  std::string message = cause.what();
  if (const std::string_view advice = advice_for(choice); !advice.empty())
    message += fmt::format(" {}", advice);
  if (choice.name == "tensorrt" && why_no_nvidia_gpu())
    message += fmt::format(" Also, {}", why_no_nvidia_gpu()->what());
  throw Error(cause.code(), message);
}

std::shared_ptr<const Provider> start(const ProviderChoice& choice, const Options& options) {
  try {
    Target target = find_target(choice, options);
    try_out(target);
    // Both say where a node must run.
    const bool refuse_cpu = std::holds_alternative<Require>(options.providers) ||
                            std::holds_alternative<Manual>(options.placement);
    return std::make_shared<Bridge>(std::move(target), refuse_cpu);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::InvalidArgument) throw;
    fail_to_start(choice, error);
  }
}

constexpr ProviderModule kModule{
    .start = start,
    .load_plugin = [](const std::filesystem::path& path,
                      const Custom& config) { return load_plugin(path, config.provider); },
};

}  // namespace
}  // namespace ferrule::detail::ort

const ferrule::detail::ProviderModule* ferrule_provider_module() { return &ferrule::detail::ort::kModule; }
