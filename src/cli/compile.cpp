#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

// Reading a file needs the input's type, and the target should not build the model just for that.
NamedValues inputs_for(const Request& request, const InputRequest& inputs) {
  if (inputs.files.empty()) return {};
  const Options reading{.providers = Require("cpu"),
                        .dimension_overrides = request.options.dimension_overrides,
                        .optimize = false,
                        .external_data_folders = request.options.external_data_folders};
  return gather_inputs(inputs, inspect(request.model, reading).info);
}

}  // namespace

void compile_command(const Request& request, const CompileRequest& compile) {
  const Options& options = request.options;
  CompileOptions wanted = CompileOptions::from(options);
  wanted.inputs = inputs_for(request, compile.inputs);
  wanted.pack_weights = compile.pack_weights;
  const CompileReport report = showing("Compiling and checking", [&] {
    return ferrule::compile(request.model, compile.destination, std::get<Require>(options.providers).provider,
                            wanted);
  });
  if (request.json) {
    Json json = {{"provider", report.provider},
                 {"format", to_string(report.format)},
                 {"file", compile.destination.string()},
                 {"external_data", report.external_data ? Json(report.external_data->string()) : Json()}};
    if (report.packed_weights) json["packed_weights"] = report.packed_weights->string();
    return print_json(json);
  }
  Table table("Compiled", "<<");
  table.add({"provider", report.provider});
  table.add({"format", std::string(to_string(report.format))});
  table.add({"file", compile.destination.string()});
  if (report.external_data) table.add({"weights", report.external_data->string()});
  if (report.packed_weights) table.add({"packed weights", report.packed_weights->string()});
  table.print();
}

}  // namespace ferrule::cli
