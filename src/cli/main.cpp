// The arguments of the `ferrule` command. Only this file sees CLI11.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <limits>
#include <new>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

using Words = std::vector<std::string>;

// CLI11's own conversion reads "010" as octal and wraps "-1" around.
template <typename Number>
Number parse_number(const std::string& option, std::string_view text, Number least) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc{} && end == text.data() + text.size() && number >= least &&
      number <= std::numeric_limits<Number>::max()) {
    return number;
  }
  throw CLI::ValidationError(
      option, fmt::format("expected {} of at least {}, not '{}'",
                          std::is_integral_v<Number> ? "an integer" : "a number", least, text));
}

template <typename Number>
CLI::Option* add_number(CLI::App& command, const std::string& name, Number& target,
                        std::type_identity_t<Number> least, const std::string& help) {
  const auto assign = [name, least, &target](const std::string& text) {
    target = parse_number(name, text, least);
  };
  return command.add_option_function<std::string>(name, assign, help)->type_name("N");
}

// Takes one word each time that it is given, so that it cannot swallow the model's path.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& word,
                          const std::function<void(const Words&)>& assign, const std::string& help) {
  return command.add_option_function<Words>(name, assign, help)->type_name(word)->allow_extra_args(false);
}

void assign_overrides(const Words& words, Options& options) {
  const std::string option = "--dimension-overrides";
  for (const std::string& word : words) {
    const std::size_t equals = word.rfind('=');
    if (equals == std::string::npos) {
      throw CLI::ValidationError(option, fmt::format("expected NAME=SIZE, not '{}'", word));
    }
    options.dimension_overrides[word.substr(0, equals)] =
        parse_number<std::int64_t>(option, word.substr(equals + 1), 1);
  }
}

void add_session_options(CLI::App& command, Options& options) {
  command.option_defaults()->group("Session");
  const auto use_any = [&](const Words& names) {
    options.providers = Auto(std::vector<ProviderChoice>(names.begin(), names.end()));
  };
  const auto require = [&](const std::string& name) { options.providers = Require(name); };
  const auto override_dimensions = [&](const Words& words) { assign_overrides(words, options); };
  const auto allow = [&](const Words& paths) {
    options.external_data_folders.assign(paths.begin(), paths.end());
  };

  auto* providers = add_repeated(command, "--providers", "NAME,", use_any,
                                 "Give each node to the first of these that accepts it");
  providers->delimiter(',');
  command.add_option_function<std::string>("--require", require, "Run everything on this provider, or fail")
      ->type_name("NAME")
      ->excludes(providers);
  add_number(command, "--intra-threads", options.intra_threads, 0,
             "Threads inside an operator; the default, 0, uses every available core");
  add_repeated(command, "--dimension-overrides", "NAME=SIZE,", override_dimensions, "Fix named dimensions")
      ->delimiter(',');
  command.add_flag_callback("--no-optimize", [&] { options.optimize = false; }, "Run the graph as written");
  add_repeated(command, "--external-data-folders", "DIR", allow, "Allow external data in this folder too");
  command
      .add_option("--cpu-max-isa", options.cpu.max_isa, "best (the default), avx512, avx2, neon or portable")
      ->type_name("NAME");
  command.option_defaults()->group("Options");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, Request& request) {
  CLI::App& command = *app.add_subcommand(name, help);
  const auto assign = [&](const std::string& path) { request.model = path; };
  command.add_option_function<std::string>("model", assign, "An ONNX file")->type_name("FILE")->required();
  command.add_flag("--json", request.json, "Print the report as JSON");
  add_session_options(command, request.options);
  return command;
}

// For the commands that run the model. Returns --seed.
CLI::Option* add_running_options(CLI::App& command, InputRequest& inputs, Options& options) {
  const auto assign = [&](const Words& words) {
    for (const std::string& word : words) {
      if (word.find('=') != std::string::npos) continue;
      throw CLI::ValidationError(
          "--input", fmt::format("expected NAME=FILE, not '{}'; `ferrule inspect` lists the names", word));
    }
    inputs.files = words;
  };
  add_repeated(command, "-i,--input", "NAME=FILE", assign, "Read an input from a .npy, .pb or .json file");
  const auto profile = [&](const std::string& prefix) { options.profiling = prefix; };
  command
      .add_option_function<std::string>("--profiling", profile,
                                        "Write a Chrome trace, to a path that starts so")
      ->type_name("PREFIX")
      ->group("Session");
  return add_number(command, "--seed", inputs.seed, 0, "The seed of made-up inputs; 0 by default");
}

void add_run(CLI::App& app, Request& request, RunRequest& run) {
  CLI::App& command = add_command(app, "run", "Run a model and show or save its outputs", request);
  CLI::Option* seed = add_running_options(command, run.inputs, request.options);
  seed->needs(command.add_flag("--random", run.inputs.random, "Make up the inputs that are not given"));
  const auto save = [&](const std::string& path) { run.output_folder = path; };
  command.add_option_function<std::string>("-o,--output-folder", save, "Write each output to a file here")
      ->type_name("DIR");
  add_number(command, "--top", run.top, 1, "Show the K largest values along the last axis")->type_name("K");
}

void add_bench(CLI::App& app, Request& request, BenchRequest& bench) {
  CLI::App& command =
      add_command(app, "bench", "Measure loading, latency, memory and each operator", request);
  add_running_options(command, bench.inputs, request.options);
  CLI::Option* runs = add_number(command, "--runs", bench.runs, 1, "Time this many runs");
  add_number(command, "--seconds", bench.seconds, 0, "Time runs for this long; 2 by default")->excludes(runs);
}

int report_wrong_call(const CLI::App& app, const CLI::ParseError& error, bool json) {
  const auto chosen = app.get_subcommands();
  const auto advice = chosen.empty()
                          ? "The commands are run, inspect, explain and bench. See `ferrule --help`."
                          : fmt::format("See `ferrule {} --help`.", chosen.front()->get_name());
  const Words unused = app.remaining();
  const auto word =
      std::ranges::find_if(unused, [](const std::string& text) { return !text.starts_with('-'); });
  const std::string problem =
      chosen.empty() && word != unused.end() ? fmt::format("there is no command '{}'", *word) : error.what();
  print_error("usage", fmt::format("{}\n{}", printable(problem), advice), json);
  return kWrongCall;
}

template <typename Command>
int report_failure_of(Command command, bool json) {
  try {
    command();
    if (std::fflush(stdout) != 0) throw Error(ErrorCode::Io, "cannot write to standard output");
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

int run_main(int argc, char** argv) {
  Request request;
  RunRequest run;
  BenchRequest bench;
  CLI::App app("Runs ONNX models.", "ferrule");
  app.get_formatter()->column_width(44);
  app.set_version_flag("--version", fmt::format("ferrule {}", version()));
  app.require_subcommand(1);
  add_run(app, request, run);
  add_command(app, "inspect", "Describe a model, and say whether it can run here", request);
  add_command(app, "explain", "Show what was fused, where each node runs, and why", request);
  add_bench(app, request, bench);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& shown) {
    return app.exit(shown);
  } catch (const CLI::ParseError& error) {
    // Parsing may have stopped before it came to --json.
    return report_wrong_call(app, error,
                             std::find(argv, argv + argc, std::string_view("--json")) != argv + argc);
  }
  const auto command = [&] {
    if (app.got_subcommand("run")) run_command(request, run);
    if (app.got_subcommand("inspect")) inspect_command(request);
    if (app.got_subcommand("explain")) explain_command(request);
    if (app.got_subcommand("bench")) bench_command(request, bench);
  };
  return report_failure_of(command, request.json);
}

}  // namespace
}  // namespace ferrule::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in declaring the options throws past run_main.
int main(int argc, char** argv) { return ferrule::cli::run_main(argc, argv); }
