#include "providers.hpp"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "custom.hpp"
#include "ferrule/text.hpp"
#include "options.hpp"
#include "reports.hpp"
#include "selection.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

// A negative id is as unknown as a large one, and no matter of types.
ProviderId to_id(std::int64_t id) {
  if (std::in_range<ProviderId>(id)) return static_cast<ProviderId>(id);
  throw Error(ErrorCode::InvalidArgument, fmt::format("no provider has the id {}. Ids count up from 0.", id));
}

void set_priority(ProviderRegistry& registry, const std::vector<std::int64_t>& ids) {
  std::vector<ProviderId> order;
  order.reserve(ids.size());
  for (const std::int64_t id : ids) order.push_back(to_id(id));
  registry.set_priority(std::move(order));
}

// Keeps the GIL, which is what guards a registry that threads share.
ProviderId load_plugin(ProviderRegistry& registry, const std::filesystem::path& path, nb::handle config) {
  const std::optional<ProviderChoice> choice = to_choice(config);
  if (choice && choice->custom) return registry.load_plugin(path, *choice->custom);
  throw nb::type_error(
      fmt::format("config must be a ferrule.Custom, such as Custom('name'), not {}", nb::repr(config).c_str())
          .c_str());
}

std::string repr(const ProviderRegistry& registry) {
  std::vector<std::string> names;
  for (const ProviderId id : registry.priority()) names.push_back(printable(registry.get(id).name));
  return fmt::format("<ferrule.ProviderRegistry of {}, in the order {}>", registry.size(),
                     fmt::join(names, ", "));
}

void bind_registry(nb::module_& scope) {
  nb::class_<ProviderRegistry>(
      scope, "ProviderRegistry", nb::is_final(),
      "Providers by name, and an order among them, which is the selection of a session that names none.\n"
      "It starts with the built-in providers. A session takes a copy.")
      .def(nb::init<>())
      .def("load_plugin", load_plugin, "path"_a, "config"_a,
           "Loads a plugin provider of ONNX Runtime, adds it as config.name, last in the order, and returns\n"
           "its id. config.provider may be empty if the library has only one.")
      .def(
          "get", [](const ProviderRegistry& self, std::int64_t id) { return to_report(self.get(to_id(id))); },
          "provider_id"_a, "The ProviderEntry with this id. Ids run from 0 up to len(registry).")
      .def(
          "find", [](const ProviderRegistry& self, const std::string& name) { return self.find(name); },
          "name"_a, "The id of the provider with this name, in any case, or None.")
      .def("priority", &ProviderRegistry::priority, "The ids in the order.")
      .def("set_priority", set_priority, "order"_a,
           "Replaces the order. A provider that is left out can still be selected by name.")
      .def("__len__", &ProviderRegistry::size)
      .def("__copy__", [](const ProviderRegistry& self) { return self; })
      .def("__repr__", repr);
}

nb::object list_providers(const nb::kwargs& keywords) {
  const SessionOptions options = to_options(keywords);
  return to_report(result_without_gil([&] { return providers(options); }));
}

nb::object measure(nb::handle provider, const nb::kwargs& keywords) {
  const std::optional<ProviderChoice> choice = to_choice(provider);
  if (!choice) {
    throw nb::type_error(
        fmt::format("provider must be a name or a ferrule.Custom, not {}", nb::repr(provider).c_str())
            .c_str());
  }
  const SessionOptions options = to_compile_options(keywords, "option");
  return to_report(result_without_gil([&] { return measure_rates(*choice, options); }));
}

std::string decide(const std::string& op_type, std::optional<std::uint64_t> output_bytes, nb::handle policy) {
  if (const auto converted = to_policy(policy)) return decide_placement(op_type, output_bytes, *converted);
  throw nb::type_error(fmt::format("policy must be {}, not {}", kPolicies, nb::repr(policy).c_str()).c_str());
}

}  // namespace

void bind_providers(nb::module_& scope) {
  bind_registry(scope);
  scope.def(
      "providers", list_providers, "options"_a,
      "Tries to start each provider, and says what those that cannot start lack. The options are those of\n"
      "Session.");
  scope.def("measure_rates", measure, "provider"_a, "options"_a,
            "Times a few small graphs on a provider, for ByCost. The options are those of compile.");
  scope.def(
      "is_gpu_capable", [](const std::string& op_type) { return is_gpu_capable(op_type); }, "op_type"_a,
      "Whether a GPU provider of this build has a kernel for the standard operator. It needs no GPU.");
  scope.def(
      "decide_placement", decide, "op_type"_a, "output_bytes"_a.none(), "policy"_a,
      "The provider that a policy gives a node, if the GPU providers are selected before the CPU. A size\n"
      "of None counts as large.");
}

}  // namespace ferrule::python
