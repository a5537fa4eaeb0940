#include "measurements.hpp"

#include <algorithm>
#include <chrono>
#include <fstream>

#include "ferrule/error.hpp"

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

// The first run touches every page; two more fill the caches and wake the threads.
constexpr int kWarmUpRuns = 2;
// Bounds the samples of a tiny model, which would otherwise count as its memory.
constexpr std::size_t kMostRuns = 100'000;
// Operators are timed in runs of their own, since reading the clock at every step slows a small model.
constexpr std::size_t kTimedRunsPerTracedRun = 4;

double to_seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

bool fits(const Value& value, const Value& buffer) {
  return value.is_tensor() && value.tensor().dtype() == buffer.tensor().dtype() &&
         value.tensor().shape() == buffer.tensor().shape();
}

// Nothing if a size is open, or is not the one that the model declares.
std::optional<PreparedRun> prepare(const Session& session, const NamedValues& inputs,
                                   const NamedValues& outputs) {
  std::optional<PreparedRun> prepared;
  try {
    prepared = session.prepare();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    return std::nullopt;
  }
  for (const auto& [name, buffer] : prepared->outputs()) {
    if (!fits(outputs[name], buffer)) return std::nullopt;
  }
  NamedValues& buffers = prepared->inputs();
  for (const auto& [name, value] : inputs) {
    if (buffers.find(name) == nullptr) {
      buffers.add(name, value);
    } else if (fits(value, buffers[name]) && value.tensor().dtype() != DataType::String) {
      std::copy_n(value.tensor().bytes(), value.tensor().byte_size(), buffers[name].tensor().bytes());
    } else {
      buffers[name] = value;
    }
  }
  return prepared;
}

/// Runs a session again and again, in the fastest way that its shapes allow.
struct Repeater {
  const Session& session;
  const NamedValues& inputs;
  std::optional<PreparedRun> prepared{};

  double run_first() {
    const auto start = Clock::now();
    const NamedValues outputs = session.run(inputs);
    const double seconds = to_seconds(Clock::now() - start);
    prepared = prepare(session, inputs, outputs);
    return seconds;
  }

  void run(const RunOptions& options = {}) {
    if (prepared) return prepared->run(options);
    session.run(inputs, options);
  }
};

std::vector<double> time_runs(Repeater& repeater, const BenchRequest& bench) {
  std::vector<double> latencies;
  const auto start = Clock::now();
  const auto is_enough = [&] {
    if (bench.runs > 0) return latencies.size() == bench.runs;
    return latencies.size() == kMostRuns || to_seconds(Clock::now() - start) >= bench.seconds;
  };
  do {
    const auto before = Clock::now();
    repeater.run();
    latencies.push_back(to_seconds(Clock::now() - before));
  } while (!is_enough());
  std::ranges::sort(latencies);
  return latencies;
}

// getrusage would count the memory of the process that started this one.
std::optional<std::uint64_t> peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

std::vector<Cost> time_steps(Repeater& repeater, const std::vector<StepInfo>& steps, std::size_t runs) {
  std::vector<Cost> costs(steps.size());
  const RunOptions options{.on_step = [&](const StepEvent& event) {
    if (event.step >= steps.size()) return;  // A fallback has replaced the steps, and `measure` starts again.
    Cost& cost = costs[event.step];
    cost.calls += 1;
    cost.seconds += to_seconds(event.duration);
    cost.flops += event.flops;
    cost.bytes += static_cast<double>(event.bytes);
    // The step that owns a branch is timed around it, so keep only its own part.
    if (const auto parent = steps[event.step].parent) costs[*parent].seconds -= to_seconds(event.duration);
  }};
  for (std::size_t run = 0; run < runs; ++run) repeater.run(options);
  for (Cost& cost : costs) {
    for (double* sum : {&cost.calls, &cost.seconds, &cost.flops, &cost.bytes})
      *sum /= static_cast<double>(runs);
  }
  return costs;
}

}  // namespace

Measurements measure(const Session& session, const NamedValues& inputs, const BenchRequest& bench,
                     bool profiling) {
  Repeater repeater{session, inputs};
  Measurements measured{.first_run_seconds = repeater.run_first(), .prepared = repeater.prepared.has_value()};
  std::size_t losses = 0;
  do {
    for (int run = 0; run < kWarmUpRuns; ++run) repeater.run();
    // Ended here, so that recording costs the timed runs nothing.
    if (profiling && !measured.trace) measured.trace = session.end_profiling().string();
    losses = session.fallback_events().size();
    measured.latencies = time_runs(repeater, bench);
    measured.peak_memory_bytes = peak_memory_bytes();
    measured.steps = session.steps();
    measured.costs =
        time_steps(repeater, measured.steps, 1 + measured.latencies.size() / kTimedRunsPerTracedRun);
  } while (session.fallback_events().size() != losses);
  return measured;
}

}  // namespace ferrule::cli
