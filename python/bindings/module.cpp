// ferrule._native: sessions, and the other things that cannot be written in Python.
#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <span>

#include "ferrule/ferrule.hpp"
#include "options.hpp"
#include "reports.hpp"
#include "values.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using Timeout = std::optional<double>;

template <typename Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

Session load(nb::handle model, const Options& options) {
  if (PyObject_CheckBuffer(model.ptr()) != 0 && !PyUnicode_Check(model.ptr())) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(model.ptr(), &buffer, PyBUF_SIMPLE) < 0) throw nb::python_error();
    const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
    const std::span bytes(static_cast<const std::byte*>(buffer.buf), static_cast<std::size_t>(buffer.len));
    return without_gil([&] { return Session(bytes, options); });
  }
  std::filesystem::path path;
  if (nb::try_cast(model, path)) return without_gil([&] { return Session(path, options); });
  const auto* advice = nb::hasattr(model, "SerializeToString") ? ". Pass model.SerializeToString()." : "";
  throw nb::type_error(
      fmt::format("a model is a path or bytes, not {}{}", class_name(model), advice).c_str());
}

nb::dict run(const Session& session, nb::handle inputs, std::optional<std::vector<std::string>> outputs,
             const Cancellation* cancellation, Timeout timeout, nb::handle on_step) {
  RunOptions options = to_run_options(cancellation, timeout, on_step);
  if (outputs) options.outputs = *std::move(outputs);
  const BorrowedValues given = to_inputs(inputs, session.info());
  return to_dict(without_gil([&] { return session.run(given.values, options); }));
}

void run_into(const Session& session, nb::handle inputs, nb::handle outputs, const Cancellation* cancellation,
              Timeout timeout, nb::handle on_step) {
  const RunOptions options = to_run_options(cancellation, timeout, on_step);
  const BorrowedValues given = to_inputs(inputs, session.info());
  const BorrowedValues buffers = to_output_buffers(outputs);
  without_gil([&] { session.run_into(given.values, buffers.values, options); });
  copy_out(buffers.values, buffers.objects);
}

/// A `PreparedRun` with an array for each of its buffers.
class PreparedArrays {
 public:
  explicit PreparedArrays(const Session& session)
      : prepared_(without_gil([&] { return session.prepare(); })),
        inputs_(prepared_.inputs()),
        outputs_(prepared_.outputs()) {}

  nb::object inputs() const { return inputs_.by_name; }
  nb::object outputs() const { return outputs_.by_name; }

  void run(const Cancellation* cancellation, Timeout timeout, nb::handle on_step) {
    const RunOptions options = to_run_options(cancellation, timeout, on_step);
    copy_in(inputs_.in_order, prepared_.inputs());
    without_gil([&] { prepared_.run(options); });
    copy_out(prepared_.outputs(), outputs_.in_order);
  }

  std::string repr() const {
    return fmt::format("<ferrule.PreparedRun ({}) -> ({})>", describe(prepared_.inputs()),
                       describe(prepared_.outputs()));
  }

 private:
  struct Arrays {
    explicit Arrays(const NamedValues& buffers) {
      const nb::dict arrays = to_dict(buffers);
      for (const NamedValue& buffer : buffers) in_order.push_back(arrays[nb::cast(buffer.name)]);
      // Read-only, because a run would never see an array that was assigned in place of a buffer.
      by_name = steal_or_raise(PyDictProxy_New(arrays.ptr()));
    }

    KeepAlive in_order;
    nb::object by_name;
  };

  static std::string describe(const NamedValues& buffers) {
    std::string text;
    for (const auto& [name, value] : buffers) {
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", printable(name), to_string(value.tensor()));
    }
    return text;
  }

  PreparedRun prepared_;
  Arrays inputs_;
  Arrays outputs_;
};

std::string describe(const std::vector<ValueInfo>& values) {
  std::string text;
  for (const ValueInfo& value : values) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", value.name, to_string(value));
  }
  return printable(text);
}

std::string repr(const Session& session) {
  return fmt::format("<ferrule.Session ({}) -> ({}) on {}>", describe(session.info().inputs),
                     describe(session.info().outputs), session.provider());
}

void bind_session(nb::module_& scope) {
  nb::class_<Session>(scope, "Session", nb::is_final(), nb::is_weak_referenceable(),
                      "A loaded model. Any number of threads may run it at once.")
      .def(
          "__init__",
          [](Session* self, nb::handle model, const nb::kwargs& options) {
            new (self) Session(load(model, to_options(options)));
          },
          "model"_a, "options"_a,
          "Loads a model from a path or from bytes. The options are providers, intra_threads,\n"
          "dimension_overrides, optimize, profiling, external_data_folders and cpu.")
      .def("run", run, "inputs"_a, "outputs"_a = nb::none(), nb::kw_only(), "cancellation"_a = nb::none(),
           "timeout"_a = nb::none(), "on_step"_a = nb::none(),
           "Returns a dict of the named outputs, or of all, in the model's order. The cancellation and the\n"
           "timeout, in seconds, are checked before every step. on_step is called with each StepEvent.")
      .def("run_into", run_into, "inputs"_a, "outputs"_a, nb::kw_only(), "cancellation"_a = nb::none(),
           "timeout"_a = nb::none(), "on_step"_a = nb::none(),
           "Writes the named outputs into the caller's arrays. Every one is checked before any is written.")
      .def(
          "prepare", [](const Session& self) { return PreparedArrays(self); },
          "Persistent buffers for a model whose shapes are all fixed and positive.")
      .def("end_profiling", &Session::end_profiling, nb::call_guard<nb::gil_scoped_release>(),
           "Stops the recording that the profiling option began, writes a Chrome trace and returns its path.")
      .def_prop_ro(
          "info", [](const Session& self) { return to_report(self.info()); },
          "The model's inputs, outputs, opsets and metadata.")
      .def_prop_ro("provider", &Session::provider, "The first provider of the selection that started.")
      .def_prop_ro("intra_threads", &Session::intra_threads, "The number of threads that a run may use.")
      .def_prop_ro(
          "placement", [](const Session& self) { return to_report(self.placement()); },
          "Where each node runs, and why other providers declined it.")
      .def_prop_ro(
          "steps", [](const Session& self) { return to_report(self.steps()); },
          "The steps of the program, after fusion.")
      .def_prop_ro(
          "fallback_events", [](const Session& self) { return to_report(self.fallback_events()); },
          "The providers that were selected and then lost.")
      .def("__repr__", repr);
}

void bind_prepared_run(nb::module_& scope) {
  nb::class_<PreparedArrays>(scope, "PreparedRun", nb::is_final(),
                             "Buffers for repeated runs at fixed shapes. It serves one thread at a time.")
      .def_prop_ro("inputs", &PreparedArrays::inputs,
                   "Arrays to fill, as in inputs['x'][...] = x. They start as zeros and keep their values.")
      .def_prop_ro("outputs", &PreparedArrays::outputs, "Arrays that every run overwrites.")
      .def("run", &PreparedArrays::run, nb::kw_only(), "cancellation"_a = nb::none(),
           "timeout"_a = nb::none(), "on_step"_a = nb::none(), "Computes the outputs from the inputs.")
      .def("__repr__", &PreparedArrays::repr);
}

void bind_cancellation(nb::module_& scope) {
  nb::class_<Cancellation>(
      scope, "Cancellation", nb::is_final(),
      "Stops the runs that it was given to, from any thread. Once cancelled it stays so.")
      .def(nb::init<>())
      .def("cancel", &Cancellation::cancel)
      .def_prop_ro("is_cancelled", &Cancellation::is_cancelled)
      .def("__repr__", [](const Cancellation& self) {
        return self.is_cancelled() ? "<ferrule.Cancellation cancelled>" : "<ferrule.Cancellation>";
      });
}

nb::object inspect_model(const std::filesystem::path& path, const nb::kwargs& keywords) {
  const Options options = to_options(keywords);
  return to_report(without_gil([&] { return inspect(path, options); }));
}

void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = package_class("Error");
    const nb::object raised = type(std::string(to_string(error.code())), std::string(error.what()));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

void bind(nb::module_& scope) {
  import_numpy();
  nb::register_exception_translator(translate_error);
  // A session that a daemon thread still holds at exit is no fault of the caller's.
  nb::set_leak_warnings(false);
  scope.attr("__version__") = std::string(version());
  bind_cancellation(scope);
  bind_prepared_run(scope);
  bind_session(scope);
  scope.def("inspect", inspect_model, "path"_a, "options"_a,
            "Describes a model, also one that cannot run here. The options are those of Session.");
  scope.def(
      "operators", [] { return to_report(operators()); }, "The built-in operators, by domain and type.");
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_native, scope) { ferrule::python::bind(scope); }
