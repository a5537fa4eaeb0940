// The commands. Each prints its report to standard output, and throws `Error` if it fails.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "ferrule/session.hpp"
#include "inputs.hpp"
#include "progress.hpp"

namespace ferrule::cli {

/// What every command is given.
struct Request {
  std::filesystem::path model;
  Options options{.intra_threads = 0};
  bool json = false;
};

struct RunRequest {
  InputRequest inputs;
  std::optional<std::filesystem::path> output_folder;
  /// How many of the largest values of each row to show; 0 shows the values as they are.
  std::size_t top = 0;
};

struct BenchRequest {
  InputRequest inputs{.others = InputRequest::Others::MakeUp};
  /// The number of timed runs; 0 for as many as fit in `seconds`.
  std::size_t runs = 0;
  double seconds = 2;
};

/// The target is the provider that the request's options require.
struct CompileRequest {
  InputRequest inputs{.others = InputRequest::Others::LeaveOut};
  std::filesystem::path destination;
  bool pack_weights = false;
};

inline Session load_session(const Request& request) {
  return showing("Loading", [&] { return Session(request.model, request.options); });
}

void run_command(const Request& request, const RunRequest& run);
void inspect_command(const Request& request);
void explain_command(const Request& request, bool dot);
void bench_command(const Request& request, const BenchRequest& bench);
void compile_command(const Request& request, const CompileRequest& compile);
void providers_command(const Request& request);

}  // namespace ferrule::cli
