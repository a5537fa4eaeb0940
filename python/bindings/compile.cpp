#include "compile.hpp"

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>

#include "custom.hpp"
#include "ferrule/compile.hpp"
#include "options.hpp"
#include "reports.hpp"
#include "selection.hpp"
#include "values.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

// Converting an input needs its type, and the target should not build the model just for that.
BorrowedValues inputs_for(const std::filesystem::path& source, nb::handle inputs, const Options& options) {
  if (inputs.is_none()) return {};
  const Options reading{.providers = Require("cpu"),
                        .dimension_overrides = options.dimension_overrides,
                        .optimize = false,
                        .external_data_folders = options.external_data_folders,
                        .custom_operators = options.custom_operators};
  return to_inputs(inputs, result_without_gil([&] { return inspect(source, reading); }).info);
}

nb::object compile_model(const std::filesystem::path& source, const std::filesystem::path& destination,
                         nb::handle target, nb::handle inputs, bool pack_weights,
                         const nb::kwargs& keywords) {
  const std::optional<ProviderChoice> choice = to_choice(target);
  if (!choice) {
    throw nb::type_error(fmt::format("target must be one provider, as a name or a ferrule.Custom, not {}",
                                     nb::repr(target).c_str())
                             .c_str());
  }
  const SessionOptions options = to_compile_options(keywords);
  const BorrowedValues given = inputs_for(source, inputs, options);
  CompileOptions wanted = CompileOptions::from(options);
  wanted.inputs = given.values;
  wanted.pack_weights = pack_weights;
  return to_report(result_without_gil([&] { return compile(source, destination, *choice, wanted); }));
}

}  // namespace

void bind_compile(nb::module_& scope) {
  scope.def(
      "compile", compile_model, "source"_a, "destination"_a, "target"_a.none(), nb::kw_only(),
      "inputs"_a = nb::none(), "pack_weights"_a = false, "options"_a,
      "Compiles a model for one provider, into a file that Session opens. The result is checked against\n"
      "the source, on inputs that are made up unless given, and replaces no file. The options are those\n"
      "of Session, apart from providers, placement, optimize, profiling and memory_limit.");
}

}  // namespace ferrule::python
