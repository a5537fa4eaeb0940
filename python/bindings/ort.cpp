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

/// No `Error`, so that it is not made a `ferrule.Error` on its way to where the GIL is held.
struct OrtError : std::runtime_error {
  explicit OrtError(const Error& error) : std::runtime_error(error.what()), status(ort::status_of(error)) {}

  ort::Status status;
};

template <typename Body>
auto with_ort_errors(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw OrtError(error);
  }
}

/// Raises the exception that ONNX Runtime has for the cause.
void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const OrtError& error) {
    const nb::object raised =
        nb::module_::import_("ferrule.ort._errors")
            .attr("from_status")(static_cast<int>(error.status),
                                 nb::bytes(error.what()).attr("decode")("utf-8", "replace"));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

LoadedSession open(nb::handle model, ort::Settings settings, const Requests& providers) {
  settings.providers = to_requests(providers);
  const auto from = [&](const auto& source) {
    return with_ort_errors([&] { return ort::open(source, settings); });
  };
  return {load(model, from), nb::list()};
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
  nb::register_exception_translator(translate);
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
