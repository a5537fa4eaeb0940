#include "providers/openvino/target.hpp"

#include <set>

#include "base/cores.hpp"
#include "providers/openvino/errors.hpp"

namespace ferrule::detail::openvino {
namespace {

constexpr const char* kThreads = "INFERENCE_NUM_THREADS";

/// Never destroyed: that would unload libraries whose threads may still run.
ov::Core& shared_core() {
  static auto& core = *new ov::Core;
  return core;
}

std::set<std::string> settable_properties(const ov::Core& core, const std::string& device) {
  std::set<std::string> names;
  for (const ov::PropertyName& name : core.get_property(device, ov::supported_properties)) {
    if (name.is_mutable()) names.insert(name);
  }
  return names;
}

void check_property(const std::string& device, const std::string& name, const std::string& value,
                    const std::set<std::string>& settable) {
  if (name == kThreads) fail(ErrorCode::InvalidArgument, "{} follows intra_threads. Set that instead.", name);
  if (name == "CACHE_DIR")
    fail(ErrorCode::InvalidArgument, "CACHE_DIR is not used. Save an engine with compile.");
  if (!settable.contains(name)) {
    std::set<std::string> offered = settable;
    offered.erase(kThreads);
    fail(ErrorCode::InvalidArgument, "its device {} has no property {}. The options are: device_type, {}.",
         quote(device), quote(name), fmt::join(offered, ", "));
  }
  // A core of its own, which no session uses. It parses values only for a device that it has loaded.
  attempt(fmt::format("set {} to {}", name, quote(value)), [&] {
    ov::Core core;
    core.get_property(device, ov::supported_properties);
    core.set_property(device, {{name, value}});
  });
}

}  // namespace

Target choose_target(const Options& options) {
  const auto given = options.provider_options.find("openvino");
  ProviderSettings settings = given != options.provider_options.end() ? given->second : ProviderSettings();
  const auto device = settings.extract("device_type");
  Target target{shared_core(), device ? device.mapped() : "CPU", {}};
  const std::set<std::string> settable = attempt(fmt::format("use the device {}", quote(target.device)), [&] {
    target.core.get_property(target.device, ov::device::architecture);
    return settable_properties(target.core, target.device);
  });
  for (const auto& [name, value] : settings) check_property(target.device, name, value, settable);

  const std::size_t threads =
      options.intra_threads > 0 ? static_cast<std::size_t>(options.intra_threads) : available_cores();
  // Left alone, it computes in bfloat16 where it can, quantizes activations, and pins the caller to a core.
  const ProviderSettings defaults = {{"INFERENCE_PRECISION_HINT", "f32"},
                                     {"EXECUTION_MODE_HINT", "ACCURACY"},
                                     {"ENABLE_CPU_PINNING", "NO"},
                                     {"ENABLE_HYPER_THREADING", "YES"},
                                     {kThreads, std::to_string(threads)}};
  target.properties.insert(settings.begin(), settings.end());
  for (const auto& [name, value] : defaults) {
    if (settable.contains(name)) target.properties.emplace(name, value);
  }
  return target;
}

}  // namespace ferrule::detail::openvino
