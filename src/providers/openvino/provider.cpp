#include "providers/openvino/engine.hpp"
#include "providers/openvino/errors.hpp"
#include "providers/openvino/kernel.hpp"
#include "providers/openvino/model.hpp"
#include "providers/openvino/support.hpp"
#include "runtime/provider_module.hpp"

namespace ferrule::detail::openvino {
namespace {

class OpenVinoProvider final : public RegionProvider {
 public:
  explicit OpenVinoProvider(Target target) : target_(std::move(target)) {}

  std::string_view name() const override { return "openvino"; }
  std::string_view display_name() const override { return "OpenVINO"; }
  DeviceId device() const override { return {DeviceType::OpenVino}; }

  Support supports(const Node& node) const override { return {why_withheld(node)}; }
  std::vector<Support> survey(const Region& region) const override {
    return openvino::survey(region, target_);
  }
  std::optional<std::vector<TypeInfo>> infer(const Region& region) const override {
    return openvino::infer(region);
  }

  CompiledRegion compile(const Region& region) const override {
    return {attempt("compile it", [&] { return make_kernel(compile_model(region)); })};
  }

  std::optional<Engine> export_engine(const Region& region) const override {
    return attempt("compile it", [&] { return openvino::export_engine(compile_model(region), target_); });
  }
  bool loads_engines_of(std::string_view source) const override { return source == kEngineSource; }
  std::unique_ptr<Kernel> load_engine(const Region& region) const override {
    return attempt("load the engine", [&] { return openvino::load_engine(region.graph, target_); });
  }

 private:
  ov::CompiledModel compile_model(const Region& region) const {
    return target_.core.compile_model(to_model(region, WeightUse::Keep), target_.device, target_.properties);
  }

  Target target_;
};

std::shared_ptr<const Provider> start(const ProviderChoice& /*choice*/, const Options& options) {
  return std::make_shared<OpenVinoProvider>(choose_target(options));
}

}  // namespace
}  // namespace ferrule::detail::openvino

const ferrule::detail::ProviderModule* ferrule_provider_module() {
  static constexpr ferrule::detail::ProviderModule kModule{.start = ferrule::detail::openvino::start};
  return &kModule;
}
