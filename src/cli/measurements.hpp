// What `bench` measures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "commands.hpp"
#include "ferrule/session.hpp"

namespace ferrule::cli {

/// What one step, or several, do in one run.
struct Cost {
  double calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
};

struct Measurements {
  double first_run_seconds = 0;
  /// The later runs used the buffers of `Session::prepare`.
  bool prepared = false;
  /// In rising order.
  std::vector<double> latencies{};
  std::optional<std::uint64_t> peak_memory_bytes{};
  std::vector<StepInfo> steps{};
  /// One for each step.
  std::vector<Cost> costs{};
  std::optional<std::string> trace{};
};

/// Runs a session that has not run yet. If it loses a provider on the way, the latencies and costs are those
/// of the providers that remain.
Measurements measure(const Session& session, const NamedValues& inputs, const BenchRequest& bench,
                     bool profiling);

}  // namespace ferrule::cli
