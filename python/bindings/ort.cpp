#include "ort.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "custom.hpp"
#include "ferrule/ort.hpp"
#include "loading.hpp"

namespace ferrule::python {
namespace {

using Requests = std::vector<std::pair<std::string, ProviderSettings>>;

std::vector<ort::ProviderRequest> to_requests(const Requests& pairs) {
  std::vector<ort::ProviderRequest> requests;
  for (const auto& [name, options] : pairs) requests.push_back({name, options});
  return requests;
}

/// Raises the exception that ONNX Runtime has for the cause.
template <typename Body>
auto with_ort_errors(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    const nb::object raised =
        nb::module_::import_("ferrule.ort._errors")
            .attr("from_status")(static_cast<int>(ort::status_of(error)), std::string(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
    throw nb::python_error();
  }
}

LoadedSession open(nb::handle model, ort::Settings settings, const Requests& providers) {
  settings.providers = to_requests(providers);
  const auto from = [&](const auto& source) { return ort::open(source, settings); };
  return {with_ort_errors([&] { return load(model, from); }), nb::list()};
}

Requests providers_in_use(const LoadedSession& session, const Requests& providers) {
  Requests in_use;
  for (const auto& [name, options] : ort::providers_in_use(session, to_requests(providers)))
    in_use.emplace_back(name, options);
  return in_use;
}

}  // namespace

void bind_ort(nb::module_& scope) {
  using ort::Settings;
  nb::class_<Settings>(scope, "OrtSettings", nb::is_final())
      .def(nb::init<>())
      .def_rw("intra_op_threads", &Settings::intra_op_threads)
      .def_rw("inter_op_threads", &Settings::inter_op_threads)
      .def_rw("parallel_execution", &Settings::parallel_execution)
      .def_rw("optimize", &Settings::optimize)
      .def_rw("dimension_overrides", &Settings::dimension_overrides)
      .def_rw("profile_prefix", &Settings::profile_prefix)
      .def_rw("optimized_model_path", &Settings::optimized_model_path)
      .def_rw("config", &Settings::config);
  scope.attr("ORT_VERSION") = std::string(ort::kVersion);
  scope.def("ort_open", open);
  scope.def("ort_providers_in_use", providers_in_use);
  scope.def("ort_all_providers", ort::all_providers);
  scope.def("ort_available_providers", ort::available_providers, nb::call_guard<GilReleased>());
  scope.def("ort_register_provider_library", [](const std::string& name, const std::filesystem::path& path) {
    with_ort_errors([&] { ort::register_provider_library(name, path); });
  });
  scope.def("ort_check_run_config_entry", [](const std::string& key, const std::string& value) {
    with_ort_errors([&] { ort::check_run_config_entry(key, value); });
  });
}

}  // namespace ferrule::python
