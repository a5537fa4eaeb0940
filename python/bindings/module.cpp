// ferrule._native: sessions, and the other things that cannot be written in Python.
#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "compile.hpp"
#include "custom.hpp"
#include "device_arrays.hpp"
#include "ferrule/ferrule.hpp"
#include "loading.hpp"
#include "options.hpp"
#include "ort.hpp"
#include "providers.hpp"
#include "reports.hpp"
#include "selection.hpp"
#include "values.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using Timeout = std::optional<double>;

/// Shows the collector the functions of a `Holder`, since a kernel often refers to the owner of its session.
template <typename Holder>
nb::type_slots collectable() {
  const traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Holder>(self)->functions.ptr());
    if constexpr (std::is_same_v<Holder, LoadedSession>) {
      if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Holder>(self)->recipe.ptr());
    }
    return 0;
  };
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {}}};
  return kSlots.data();
}

std::vector<std::string> to_output_names(nb::handle inputs, nb::handle outputs) {
  std::vector<std::string> names;
  if (outputs.is_none() ||
      (!PyUnicode_Check(outputs.ptr()) && !is_mapping(outputs) && nb::try_cast(outputs, names)))
    return names;
  std::string message = fmt::format("outputs must be a list of names or None, not {}", class_name(outputs));
  if (PyUnicode_Check(outputs.ptr())) {
    message += fmt::format(". Write run(inputs, [{}]).", nb::repr(outputs).c_str());
  } else if (is_mapping(outputs) && is_mapping(inputs)) {
    message += ". To write into your own arrays, use run_into.";
  } else if (is_mapping(outputs)) {
    message =
        "the inputs come first, unlike in ONNX Runtime. Write run(inputs) or run(inputs, ['name']); the "
        "result is a dict of names to arrays.";
  }
  throw nb::type_error(message.c_str());
}

nb::dict run(const LoadedSession& session, nb::handle inputs, nb::handle outputs,
             const Cancellation* cancellation, Timeout timeout, nb::handle on_step,
             nb::handle output_device) {
  RunOptions options = to_run_options(cancellation, timeout, on_step);
  if (!output_device.is_none()) options.output_device = to_device(output_device, "output_device");
  options.outputs = to_output_names(inputs, outputs);
  const BorrowedValues given = to_inputs(inputs, session.info());
  return to_dict(result_without_gil([&] { return session.run(given.values, options); }));
}

// On Python's own threads, which unlike those of the C++ function are waited for when the interpreter ends.
nb::object run_async(nb::handle self, nb::handle inputs, nb::handle outputs, const nb::kwargs& keywords) {
  const nb::object given = is_mapping(inputs) ? copy_to_dict(inputs) : nb::borrow(inputs);
  return nb::module_::import_("ferrule._async")
      .attr("submit_run")(self.attr("run"), given, outputs, **keywords);
}

void run_into(const LoadedSession& session, nb::handle inputs, nb::handle outputs,
              const Cancellation* cancellation, Timeout timeout, nb::handle on_step) {
  const RunOptions options = to_run_options(cancellation, timeout, on_step);
  const BorrowedValues given = to_inputs(inputs, session.info());
  const BorrowedValues buffers = to_output_buffers(outputs);
  without_gil([&] { session.run_into(given.values, buffers.values, options); });
  copy_out(buffers.values, buffers.objects);
}

/// A `PreparedRun` with an array for each of its buffers.
class PreparedArrays {
 public:
  explicit PreparedArrays(const LoadedSession& session)
      : functions(session.functions),
        prepared_(result_without_gil([&] { return session.prepare(); })),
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

  /// Those of the session, which this may outlive.
  nb::object functions;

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

std::string repr(const LoadedSession& session) {
  return fmt::format("<ferrule.Session ({}) -> ({}) on {}>", describe(session.info().inputs),
                     describe(session.info().outputs), session.provider());
}

nb::object pickling(const char* name) { return nb::module_::import_("ferrule._pickling").attr(name); }

void load_session(LoadedSession* self, nb::handle model, const nb::kwargs& keywords) {
  const SessionOptions options = to_options(keywords);
  // First, so that a file which changes during the load counts as changed.
  nb::object recipe = pickling("Recipe")(model, keywords);
  const auto open = [&](const auto& source) { return Session(source, options); };
  new (self) LoadedSession{load(model, open), options.functions, std::move(recipe)};
}

void bind_session(nb::module_& scope) {
  nb::class_<LoadedSession>(scope, "Session", nb::is_final(), collectable<LoadedSession>(),
                            nb::is_weak_referenceable(),
                            "A loaded model. Any number of threads may run it at once.")
      .def("__init__", load_session, "model"_a, "options"_a,
           "Loads a model from a path or from bytes. The options are providers, placement, intra_threads,\n"
           "inter_threads, parallel_execution, dimension_overrides, optimize, profiling, "
           "external_data_folders,\n"
           "custom_operators, cpu, cuda, tensorrt, webgpu, memory_limit, provider_options and registry.")
      .def("run", run, "inputs"_a.none(), "outputs"_a = nb::none(), nb::kw_only(),
           "cancellation"_a = nb::none(), "timeout"_a = nb::none(), "on_step"_a = nb::none(),
           "output_device"_a = nb::none(),
           "Returns a dict of the named outputs or, for None or an empty list, of all in the model's order.\n"
           "The cancellation and the timeout, in seconds, are checked before every step. on_step is called\n"
           "with each StepEvent. With an output_device such as 'cuda', tensors stay there as DeviceArrays.")
      .def("run_async", run_async, "inputs"_a, "outputs"_a = nb::none(), "keywords"_a,
           "Queues run with these arguments, and returns a concurrent.futures.Future at once. The arrays\n"
           "must not change until it is done. The timeout starts now.")
      .def("run_into", run_into, "inputs"_a, "outputs"_a, nb::kw_only(), "cancellation"_a = nb::none(),
           "timeout"_a = nb::none(), "on_step"_a = nb::none(),
           "Writes the named outputs into the caller's arrays. Every one is checked before any is written.")
      .def(
          "prepare", [](const LoadedSession& self) { return PreparedArrays(self); },
          "Persistent buffers for a model whose shapes are all fixed and positive.")
      .def("trim", &Session::trim, nb::call_guard<GilReleased>(),
           "Gives back the memory that the session keeps for its next runs.")
      .def("__reduce__", [](const LoadedSession& self) { return pickling("reduce")(self.recipe); })
      .def_prop_ro(
          "packed_weights", [](const LoadedSession& self) { return to_report(self.packed_weights()); },
          "Whether the weights that compile packed are mapped, and if not, why.")
      .def("end_profiling", &Session::end_profiling, nb::call_guard<GilReleased>(),
           "Stops the recording that the profiling option began, writes a Chrome trace and returns its path.")
      .def_prop_ro(
          "info", [](const LoadedSession& self) { return to_report(self.info()); },
          "The model's inputs, outputs, opsets and metadata.")
      .def_prop_ro("provider", &Session::provider, "The first provider of the selection that runs a node.")
      .def_prop_ro("intra_threads", &Session::intra_threads, "The number of threads that a run may use.")
      .def_prop_ro(
          "placement", [](const LoadedSession& self) { return to_report(self.placement()); },
          "Where each node runs, and why other providers declined it.")
      .def_prop_ro(
          "steps", [](const LoadedSession& self) { return to_report(self.steps()); },
          "The steps of the program, after fusion.")
      .def_prop_ro(
          "fallback_events", [](const LoadedSession& self) { return to_report(self.fallback_events()); },
          "The providers that were selected and then lost.")
      .def_prop_ro(
          "cuda_graph", [](const LoadedSession& self) { return to_report(self.cuda_graph()); },
          "Whether runs are replayed from a CUDA graph, and if not, why.")
      .def_prop_ro(
          "cost_estimate", [](const LoadedSession& self) { return to_report(self.cost_estimate()); },
          "The rates and times by which ByCost placed the nodes, or why it did not.")
      .def_prop_ro(
          "hardware", &Session::hardware,
          "What the providers in use compute with: the WebGPU adapter, and the CPU's instruction set.")
      .def("__repr__", repr);
}

void bind_prepared_run(nb::module_& scope) {
  nb::class_<PreparedArrays>(scope, "PreparedRun", nb::is_final(), collectable<PreparedArrays>(),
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
  const SessionOptions options = to_options(keywords);
  return to_report(result_without_gil([&] { return inspect(path, options); }));
}

void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object raised = to_exception(error);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void bind(nb::module_& scope) {
  import_numpy();
  nb::register_exception_translator(translate_error);
  // A session that a daemon thread still holds at exit is no fault of the caller's.
  nb::set_leak_warnings(false);
  scope.attr("__version__") = std::string(version());
  bind_cancellation(scope);
  bind_device_array(scope);
  bind_prepared_run(scope);
  bind_providers(scope);
  bind_session(scope);
  bind_compile(scope);
  bind_ort(scope);
  scope.def("inspect", inspect_model, "path"_a, "options"_a,
            "Describes a model, also one that cannot run here. The options are those of Session.");
  scope.def(
      "operators", [] { return to_report(operators()); }, "The built-in operators, by domain and type.");
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_native, scope) { ferrule::python::bind(scope); }
