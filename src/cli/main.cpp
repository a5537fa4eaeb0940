// The arguments of the `ferrule` command. Only this file sees CLI11.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <functional>
#include <limits>
#include <new>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "option_values.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

using Words = std::vector<std::string>;

using Assign = std::function<void(const std::string&)>;

/// What the arguments say.
struct Call {
  Request request;
  ProviderWords providers;
  RunRequest run;
  BenchRequest bench;
  CompileRequest compile;
  bool dot = false;
};

/// An `Error` from `assign` makes the call a wrong one.
Assign validating(const std::string& name, Assign assign) {
  return [option = name.substr(name.rfind(',') + 1), assign = std::move(assign)](const std::string& word) {
    try {
      assign(word);
    } catch (const Error& error) {
      throw CLI::ValidationError(option, error.what());
    }
  };
}

CLI::Option* add_value(CLI::App& command, const std::string& name, const std::string& form, Assign assign,
                       const std::string& help) {
  return command.add_option_function<std::string>(name, validating(name, std::move(assign)), help)
      ->type_name(form);
}

template <typename Text>
CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& form, Text& target,
                      const std::string& help) {
  return add_value(command, name, form, [&target](const std::string& word) { target = word; }, help);
}

template <typename Number>
CLI::Option* add_number(CLI::App& command, const std::string& name, Number& target,
                        std::type_identity_t<Number> least, const std::string& help) {
  const auto assign = [least, &target](const std::string& word) { target = parse_number(word, least); };
  return add_value(command, name, "N", assign, help);
}

// Whether it is in range is for its provider to say, when that starts.
template <typename Number>
void add_setting(CLI::App& command, const std::string& name, Number& target, const std::string& help) {
  add_number(command, name, target, std::numeric_limits<Number>::min(),
             fmt::format("{}; {} by default", help, target));
}

// Adds --NAME and --no-NAME.
void add_switch(CLI::App& command, const std::string& name, bool& target, const std::string& help) {
  command.add_flag(fmt::format("--{0},!--no-{0}", name), target,
                   fmt::format("{}; {} by default", help, target ? "on" : "off"));
}

// Takes one word each time that it is given, so that it cannot swallow the model's path.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form, Assign assign,
                          const std::string& help) {
  const auto assign_each = [each = validating(name, std::move(assign))](const Words& words) {
    std::ranges::for_each(words, each);
  };
  return command.add_option_function<Words>(name, assign_each, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

void add_tensorrt_options(CLI::App& command, TensorRtOptions& options) {
  command.option_defaults()->group("TensorRT");
  add_setting(command, "--tensorrt-device-id", options.device_id, "The GPU");
  add_switch(command, "tensorrt-fp16", options.fp16, "Allow float16 inside the engine");
  add_switch(command, "tensorrt-tf32", options.tf32, "Allow TF32");
  add_switch(command, "tensorrt-cuda-graph", options.cuda_graph, "Allow a CUDA graph");
  add_switch(command, "tensorrt-sparsity", options.sparsity, "Allow sparse kernels");
  add_setting(command, "--tensorrt-workspace-bytes", options.workspace_bytes, "The builder's scratch memory");
  add_setting(command, "--tensorrt-builder-optimization-level", options.builder_optimization_level,
              "From 0 to 5");
  add_setting(command, "--tensorrt-auxiliary-streams", options.auxiliary_streams,
              "Further streams, or -1 to let TensorRT choose");
  add_text(command, "--tensorrt-min-shapes", "SHAPES", options.min_shapes,
           "The smallest inputs, like images:1x3x640x640,mask:1x640");
  add_text(command, "--tensorrt-opt-shapes", "SHAPES", options.opt_shapes, "The inputs to tune for");
  add_text(command, "--tensorrt-max-shapes", "SHAPES", options.max_shapes, "The largest inputs");
}

// Called last, which puts them at the end of the help.
void add_provider_options(CLI::App& command, Call& call) {
  Options& options = call.request.options;
  command.option_defaults()->group("Providers");
  add_repeated(command, "--custom", "NAME=PROVIDER[@DEVICE]",
               std::bind_front(&ProviderWords::add_custom, &call.providers),
               "Give a name to another provider of ONNX Runtime");
  add_repeated(command, "--plugin", "NAME=LIBRARY",
               std::bind_front(&ProviderWords::add_plugin, &call.providers),
               "Load a plugin provider of ONNX Runtime");
  add_repeated(
      command, "--provider-options", "PROVIDER.KEY=VALUE",
      [&](const std::string& word) { add_provider_option(word, options); },
      "For a provider that has no options below");
  add_text(command, "--cpu-max-isa", "NAME", options.cpu.max_isa,
           "best (the default), amx, avx512, avx2, neon or portable");
  add_text(command, "--cpu-precision", "NAME", options.cpu.precision,
           "Of products: f32 (the default) or bf16");
  command.option_defaults()->group("CUDA");
  add_setting(command, "--cuda-device-id", options.cuda.device_id, "The GPU");
  add_switch(command, "cuda-tf32", options.cuda.tf32, "Allow TF32");
  add_switch(command, "cuda-cuda-graph", options.cuda.cuda_graph, "Allow a CUDA graph");
  add_tensorrt_options(command, options.tensorrt);
  command.option_defaults()->group("WebGPU");
  add_setting(command, "--webgpu-device-id", options.webgpu.device_id, "The adapter");
  add_switch(command, "webgpu-allow-software", options.webgpu.allow_software,
             "Allow an adapter that runs on the CPU");
}

// For every command that loads a model.
void add_loading_options(CLI::App& command, Options& options) {
  command.option_defaults()->group("Session");
  add_number(command, "--intra-threads", options.intra_threads, 0,
             "Threads inside an operator; the default, 0, uses every available core");
  CLI::Option* parallel = command.add_flag("--parallel-execution", options.parallel_execution,
                                           "Let independent nodes run at once");
  add_number(command, "--inter-threads", options.inter_threads, 0,
             "Threads across operators, with --parallel-execution; 1 by default")
      ->needs(parallel);
  add_repeated(
      command, "--dimension-overrides", "NAME=SIZE,",
      [&](const std::string& word) { add_dimension_override(word, options); }, "Fix named dimensions")
      ->delimiter(',');
  add_repeated(
      command, "--external-data-folders", "DIR",
      [&](const std::string& path) { options.external_data_folders.emplace_back(path); },
      "Allow external data in this folder too");
}

void add_session_options(CLI::App& command, Call& call) {
  Options& options = call.request.options;
  command.option_defaults()->group("Session");
  CLI::Option* providers =
      add_repeated(command, "--providers", "NAME,", std::bind_front(&ProviderWords::select, &call.providers),
                   "Give each node to the first of these that accepts it");
  providers->delimiter(',');
  add_value(command, "--require", "NAME", std::bind_front(&ProviderWords::require, &call.providers),
            "Run everything on this provider, or fail")
      ->excludes(providers);
  add_value(
      command, "--placement", "POLICY",
      [&](const std::string& word) { options.placement = parse_placement(word); },
      "by-priority (the default), cpu-only, by-size[:BYTES], by-cost[:DIMENSION=SIZE,...] or "
      "manual:OPERATOR=PROVIDER,...");
  command.add_flag_callback("--no-optimize", [&] { options.optimize = false; }, "Run the graph as written");
  add_loading_options(command, options);
  add_provider_options(command, call);
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, Request& request) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json", request.json, "Print the report as JSON");
  return command;
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help,
                            Request& request) {
  CLI::App& command = add_command(app, name, help, request);
  add_text(command, "model", "FILE", request.model, "An ONNX file")->required();
  return command;
}

void add_input_files(CLI::App& command, InputRequest& inputs) {
  const auto add = [&](const std::string& word) {
    if (word.find('=') == std::string::npos)
      refuse("expected NAME=FILE, not '{}'; `ferrule inspect` lists the names", word);
    inputs.files.push_back(word);
  };
  add_repeated(command, "-i,--input", "NAME=FILE", add, "Read an input from a .npy, .pb or .json file");
}

// For the commands that run the model. Returns --seed.
CLI::Option* add_running_options(CLI::App& command, InputRequest& inputs, Options& options) {
  add_input_files(command, inputs);
  add_text(command, "--profiling", "PREFIX", options.profiling,
           "Write a Chrome trace, to a path that starts so")
      ->group("Session");
  add_value(
      command, "--memory-limit", "BYTES",
      [&](const std::string& word) { options.memory_limit = parse_number<std::uint64_t>(word, 0); },
      "Refuse a run whose tensors need more")
      ->group("Session");
  return add_number(command, "--seed", inputs.seed, 0, "The seed of made-up inputs; 0 by default");
}

void add_run(CLI::App& app, Call& call) {
  RunRequest& run = call.run;
  CLI::App& command = add_model_command(app, "run", "Run a model and show or save its outputs", call.request);
  CLI::Option* seed = add_running_options(command, run.inputs, call.request.options);
  const auto make_up = [&run] { run.inputs.others = InputRequest::Others::MakeUp; };
  seed->needs(command.add_flag_callback("--random", make_up, "Make up the inputs that are not given"));
  add_text(command, "-o,--output-folder", "DIR", run.output_folder, "Write each output to a file here");
  add_number(command, "--top", run.top, 1, "Show the K largest values along the last axis")->type_name("K");
  add_session_options(command, call);
}

void add_inspect(CLI::App& app, Call& call) {
  add_session_options(
      add_model_command(app, "inspect", "Describe a model, and say whether it can run here", call.request),
      call);
}

void add_explain(CLI::App& app, Call& call) {
  CLI::App& command =
      add_model_command(app, "explain", "Show what was fused, where each node runs, and why", call.request);
  command.add_flag("--dot", call.dot, "Print the steps as a graph for Graphviz")->excludes("--json");
  add_session_options(command, call);
}

void add_bench(CLI::App& app, Call& call) {
  BenchRequest& bench = call.bench;
  CLI::App& command =
      add_model_command(app, "bench", "Measure loading, latency, memory and each operator", call.request);
  add_running_options(command, bench.inputs, call.request.options);
  CLI::Option* runs = add_number(command, "--runs", bench.runs, 1, "Time this many runs");
  add_number(command, "--seconds", bench.seconds, 0, "Time runs for this long; 2 by default")->excludes(runs);
  add_session_options(command, call);
}

void add_compile(CLI::App& app, Call& call) {
  CLI::App& command =
      add_model_command(app, "compile", "Compile a model ahead of time, for one provider", call.request);
  add_text(command, "-o,--output", "FILE", call.compile.destination,
           "The file to write, which must not exist")
      ->required();
  add_value(command, "--target", "NAME", std::bind_front(&ProviderWords::require, &call.providers),
            "The provider")
      ->required();
  command.add_flag("--pack-weights", call.compile.pack_weights,
                   "For cpu: also write packed weights, which sessions map");
  add_input_files(command, call.compile.inputs);
  add_loading_options(command, call.request.options);
  add_provider_options(command, call);
}

void add_providers(CLI::App& app, Call& call) {
  CLI::App& command = add_command(
      app, "providers", "List the providers that start here, and what the others lack", call.request);
  add_provider_options(command, call);
  command.callback([&] { call.providers.select_customs(); });
}

int report_wrong_call(const CLI::App& app, std::string_view complaint, bool json) {
  const auto chosen = app.get_subcommands();
  const auto advice =
      chosen.empty()
          ? "The commands are providers, compile, run, inspect, explain and bench. See `ferrule --help`."
          : fmt::format("See `ferrule {} --help`.", chosen.front()->get_name());
  const Words unused = app.remaining();
  const auto word =
      std::ranges::find_if(unused, [](const std::string& text) { return !text.starts_with('-'); });
  const std::string problem = chosen.empty() && word != unused.end()
                                  ? fmt::format("there is no command '{}'", *word)
                                  : std::string(complaint);
  print_error("usage", fmt::format("{}\n{}", printable(problem), advice), json);
  return kWrongCall;
}

template <typename Command>
int report_failure_of(Command command, bool json) {
  try {
    command();
    flush_output();
    return 0;
  } catch (const Error& error) {
    print_error(to_string(error.code()), error.what(), json);
  } catch (const std::bad_alloc&) {
    print_error(to_string(ErrorCode::OutOfMemory), "out of memory", json);
  } catch (const std::system_error& error) {
    print_error(to_string(ErrorCode::Io), printable(error.what()), json);
  } catch (const std::exception& error) {
    print_error(to_string(ErrorCode::Internal), printable(error.what()), json);
  }
  return kFailure;
}

void perform(const CLI::App& app, Call& call) {
  call.providers.apply(call.request.options);
  if (app.got_subcommand("run")) run_command(call.request, call.run);
  if (app.got_subcommand("inspect")) inspect_command(call.request);
  if (app.got_subcommand("explain")) explain_command(call.request, call.dot);
  if (app.got_subcommand("bench")) bench_command(call.request, call.bench);
  if (app.got_subcommand("compile")) compile_command(call.request, call.compile);
  if (app.got_subcommand("providers")) providers_command(call.request);
}

int run_main(int argc, char** argv) {
  // A write past `ulimit -f` then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  Call call;
  CLI::App app("Runs ONNX models.", "ferrule");
  app.get_formatter()->column_width(50);
  app.set_version_flag("--version", fmt::format("ferrule {}", version()));
  app.require_subcommand(1);
  for (const auto add : {add_run, add_inspect, add_explain, add_bench, add_compile, add_providers})
    add(app, call);

  // Parsing may stop before it comes to --json.
  const bool names_json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  try {
    app.parse(argc, argv);
    call.providers.check();
  } catch (const CLI::Success& shown) {
    return app.exit(shown);
  } catch (const CLI::ParseError& error) {
    return report_wrong_call(app, error.what(), names_json);
  } catch (const Error& error) {
    return report_wrong_call(app, error.what(), names_json);
  }
  return report_failure_of([&] { perform(app, call); }, call.request.json);
}

}  // namespace
}  // namespace ferrule::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in declaring the options throws past run_main.
int main(int argc, char** argv) { return ferrule::cli::run_main(argc, argv); }
