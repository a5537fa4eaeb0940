#include "selection.hpp"

#include <fmt/core.h>
#include <nanobind/stl/map.h>

#include "ferrule/error.hpp"

namespace ferrule::python {
namespace {

bool is_a(nb::handle object, const char* name) { return nb::isinstance(object, package_class(name)); }

template <typename T>
T field(nb::handle object, const char* name, std::string_view expected) {
  const nb::object value = object.attr(name);
  T result{};
  if (nb::try_cast(value, result)) return result;
  throw nb::type_error(
      fmt::format("{}.{} must be {}, not {}", class_name(object), name, expected, nb::repr(value).c_str())
          .c_str());
}

BySize to_by_size(nb::handle object) {
  const nb::object threshold = object.attr("gpu_threshold_bytes");
  if (PyIndex_Check(threshold.ptr()) != 0 && nb::int_(threshold) < nb::int_(0)) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("gpu_threshold_bytes is {}. Give zero or more bytes.",
                                                        nb::repr(threshold).c_str()));
  }
  return {field<std::uint64_t>(object, "gpu_threshold_bytes", "an integer that fits 64 bits")};
}

Rates to_rates(nb::handle object) {
  if (!is_a(object, "Rates"))
    throw nb::type_error(
        fmt::format("ByCost.rates must hold ferrule.Rates, not {}", class_name(object)).c_str());
  const auto number = [&](const char* name) { return field<double>(object, name, "a number"); };
  return {number("flops_per_second"), number("bytes_per_second"), number("launch_seconds"),
          number("transfer_bytes_per_second"), number("transfer_seconds")};
}

ByCost to_by_cost(nb::handle object) {
  ByCost policy{.measure = field<bool>(object, "measure", "True or False"),
                .typical_sizes = field<decltype(ByCost::typical_sizes)>(object, "typical_sizes",
                                                                        "a dict of names to integers")};
  using Given = std::map<std::string, nb::object>;
  for (const auto& [provider, rates] : field<Given>(object, "rates", "a dict of providers to ferrule.Rates"))
    policy.rates.emplace(provider, to_rates(rates));
  return policy;
}

}  // namespace

std::optional<ProviderChoice> to_choice(nb::handle object) {
  if (std::string name; nb::try_cast(object, name)) return name;
  if (!is_a(object, "Custom")) return std::nullopt;
  return Custom{.name = field<std::string>(object, "name", "a string"),
                .provider = field<std::string>(object, "provider", "a string"),
                .options = field<ProviderSettings>(object, "options", "a dict of strings to strings"),
                .device = to_device(object.attr("device"), "Custom.device")};
}

std::optional<ProviderSelection> to_selection(nb::handle object) {
  if (is_a(object, "Require")) {
    const auto choice = to_choice(object.attr("provider"));
    if (!choice) return std::nullopt;
    return Require(*choice);
  }
  if (!is_a(object, "Auto")) return std::nullopt;
  std::vector<ProviderChoice> choices;
  for (const nb::handle item : nb::tuple(object.attr("providers"))) {
    const auto choice = to_choice(item);
    if (!choice) return std::nullopt;
    choices.push_back(*choice);
  }
  return Auto(std::move(choices));
}

std::optional<PlacementPolicy> to_policy(nb::handle object) {
  if (is_a(object, "ByPriority")) return ByPriority{};
  if (is_a(object, "CpuOnly")) return CpuOnly{};
  if (is_a(object, "BySize")) return to_by_size(object);
  if (is_a(object, "ByCost")) return to_by_cost(object);
  if (!is_a(object, "Manual")) return std::nullopt;
  return Manual{field<decltype(Manual::providers)>(object, "providers", "a dict of operators to providers")};
}

DeviceId to_device(nb::handle name, std::string_view what) {
  std::string text;
  if (!nb::try_cast(name, text)) {
    throw nb::type_error(
        fmt::format("{} must be a name such as 'cuda:0', not {}", what, nb::repr(name).c_str()).c_str());
  }
  if (const auto device = parse_device(text)) return *device;
  throw Error(
      ErrorCode::InvalidArgument,
      fmt::format(
          "{} is {}, which is no device. Write it like 'cpu', 'cuda', 'cuda:1', 'webgpu' or 'custom:7'.",
          what, nb::repr(name).c_str()));
}

}  // namespace ferrule::python
