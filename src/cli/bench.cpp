#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

// The first run touches every page; two more fill the caches and wake the threads.
constexpr int kWarmUpRuns = 2;
// Bounds the samples of a tiny model, which would otherwise count as its memory.
constexpr std::size_t kMostRuns = 100'000;
// Operators are timed in runs of their own, since reading the clock at every step slows a small model.
constexpr std::size_t kTimedRunsPerTracedRun = 4;

struct Percentile {
  const char* name;
  double fraction;
};
constexpr Percentile kPercentiles[] = {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};

/// What all the steps with one operator and kernel do in one run.
struct KernelCost {
  std::string op_type;
  std::string kernel;
  double calls = 0;
  double seconds = 0;
  double flops = 0;
  double share = 0;

  double gflops_per_second() const { return seconds > 0 ? flops / seconds / 1e9 : 0; }
};

struct Measurements {
  double load_seconds = 0;
  double first_run_seconds = 0;
  /// In rising order.
  std::vector<double> latencies{};
  std::optional<std::uint64_t> peak_memory_bytes{};
  std::vector<KernelCost> kernels{};
  std::optional<std::string> trace{};

  double mean() const {
    return std::reduce(latencies.begin(), latencies.end()) / static_cast<double>(latencies.size());
  }
  /// By nearest rank, so it is always a time that was measured.
  double at(Percentile percentile) const {
    const auto rank =
        static_cast<std::size_t>(std::ceil(percentile.fraction * static_cast<double>(latencies.size())));
    return latencies[std::max<std::size_t>(rank, 1) - 1];
  }
};

double to_seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

double time_run(const Session& session, const NamedValues& inputs) {
  const auto start = Clock::now();
  session.run(inputs);
  return to_seconds(Clock::now() - start);
}

std::vector<double> time_runs(const Session& session, const NamedValues& inputs, const BenchRequest& bench) {
  std::vector<double> latencies;
  const auto start = Clock::now();
  const auto is_enough = [&] {
    if (bench.runs > 0) return latencies.size() == bench.runs;
    return latencies.size() == kMostRuns || to_seconds(Clock::now() - start) >= bench.seconds;
  };
  do {
    latencies.push_back(time_run(session, inputs));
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

std::vector<KernelCost> time_steps(const Session& session, const NamedValues& inputs, std::size_t runs) {
  std::vector<KernelCost> costs;
  const std::vector<StepInfo> steps = session.steps();
  for (const StepInfo& step : steps) costs.push_back({step.op_type, step.kernel});
  const RunOptions options{.on_step = [&](const StepEvent& event) {
    KernelCost& cost = costs[event.step];
    cost.calls += 1;
    cost.seconds += to_seconds(event.duration);
    cost.flops += event.flops;
    // The step that owns a branch is timed around it, so keep only its own part.
    if (const auto parent = steps[event.step].parent) costs[*parent].seconds -= to_seconds(event.duration);
  }};
  for (std::size_t run = 0; run < runs; ++run) session.run(inputs, options);
  return costs;
}

// Slowest first.
std::vector<KernelCost> group_by_kernel(const std::vector<KernelCost>& steps, std::size_t runs) {
  std::map<std::pair<std::string, std::string>, KernelCost> groups;
  double total_seconds = 0;
  for (const KernelCost& step : steps) {
    if (step.calls == 0) continue;
    KernelCost& group =
        groups.try_emplace({step.op_type, step.kernel}, KernelCost{step.op_type, step.kernel}).first->second;
    group.calls += step.calls;
    group.seconds += step.seconds;
    group.flops += step.flops;
    total_seconds += step.seconds;
  }
  std::vector<KernelCost> result;
  for (auto& [key, group] : groups) {
    group.share = total_seconds > 0 ? group.seconds / total_seconds : 0;
    for (double* sum : {&group.calls, &group.seconds, &group.flops}) *sum /= static_cast<double>(runs);
    result.push_back(group);
  }
  std::ranges::stable_sort(result, std::greater{}, &KernelCost::seconds);
  return result;
}

Json to_json(const Measurements& measured, const Session& session, const NamedValues& inputs) {
  Json report = {
      {"provider", session.provider()},
      {"intra_threads", session.intra_threads()},
      {"inputs", Json::array()},
      {"load_seconds", measured.load_seconds},
      {"first_run_seconds", measured.first_run_seconds},
      {"runs", measured.latencies.size()},
      {"latency_seconds", {{"mean", measured.mean()}}},
      {"peak_memory_bytes", measured.peak_memory_bytes ? Json(*measured.peak_memory_bytes) : Json()},
      {"operators", Json::array()}};
  for (const auto& [name, value] : inputs)
    report["inputs"].push_back({{"name", name}, {"type", describe(value)}});
  for (const Percentile percentile : kPercentiles)
    report["latency_seconds"][percentile.name] = measured.at(percentile);
  for (const KernelCost& cost : measured.kernels) {
    report["operators"].push_back({{"op_type", cost.op_type},
                                   {"kernel", cost.kernel},
                                   {"calls", cost.calls},
                                   {"seconds", cost.seconds},
                                   {"share", cost.share},
                                   {"flops", cost.flops},
                                   {"gflops_per_second", cost.gflops_per_second()}});
  }
  if (measured.trace) report["trace"] = *measured.trace;
  return report;
}

void print(const Measurements& measured, const Session& session, const NamedValues& inputs) {
  Table given("Inputs", "<<");
  for (const auto& [name, value] : inputs) given.add({name, describe(value)});
  given.print();

  Table summary("Session", "<<");
  summary.add({"provider", session.provider()});
  summary.add({"threads", fmt::to_string(session.intra_threads())});
  summary.add({"load", format_seconds(measured.load_seconds)});
  summary.add({"first run", format_seconds(measured.first_run_seconds)});
  if (measured.peak_memory_bytes) summary.add({"peak memory", format_bytes(*measured.peak_memory_bytes)});
  if (measured.trace) summary.add({"trace", *measured.trace});
  summary.print();

  const std::size_t runs = measured.latencies.size();
  Table latency(fmt::format("Latency over {} run{}", runs, runs == 1 ? "" : "s"), "<>");
  for (const Percentile percentile : kPercentiles)
    latency.add({percentile.name, format_seconds(measured.at(percentile))});
  latency.add({"mean", format_seconds(measured.mean())});
  latency.print();

  Table operators("Operators, per run", "<<>>>>");
  operators.add({"operator", "kernel", "calls", "time", "share", "GFLOP/s"});
  for (const KernelCost& cost : measured.kernels) {
    operators.add({cost.op_type, cost.kernel, fmt::format("{:g}", cost.calls), format_seconds(cost.seconds),
                   fmt::format("{:.1f}%", 100 * cost.share),
                   cost.flops > 0 ? fmt::format("{:.1f}", cost.gflops_per_second()) : ""});
  }
  operators.print();
}

}  // namespace

void bench_command(const Request& request, const BenchRequest& bench) {
  const auto start = Clock::now();
  const Session session(request.model, request.options);
  Measurements measured{.load_seconds = to_seconds(Clock::now() - start)};

  const NamedValues inputs = gather_inputs(bench.inputs, session.info());
  measured.first_run_seconds = time_run(session, inputs);
  for (int run = 0; run < kWarmUpRuns; ++run) session.run(inputs);
  // Ended here, so that recording costs the timed runs nothing.
  if (request.options.profiling) measured.trace = session.end_profiling().string();
  measured.latencies = time_runs(session, inputs, bench);
  measured.peak_memory_bytes = peak_memory_bytes();
  const std::size_t traced_runs = 1 + measured.latencies.size() / kTimedRunsPerTracedRun;
  measured.kernels = group_by_kernel(time_steps(session, inputs, traced_runs), traced_runs);

  if (request.json) return print_json(to_json(measured, session, inputs));
  print(measured, session, inputs);
}

}  // namespace ferrule::cli
