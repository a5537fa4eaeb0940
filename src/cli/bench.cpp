#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <tuple>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "measurements.hpp"
#include "steps.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

struct Percentile {
  const char* name;
  double fraction;

  /// By nearest rank, so it is always a time that was measured.
  double of(const std::vector<double>& rising) const {
    const auto rank = static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(rising.size())));
    return rising[std::max<std::size_t>(rank, 1) - 1];
  }
};
constexpr Percentile kPercentiles[] = {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};

double mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

/// What all the steps with one operator, kernel and provider do in one run.
struct KernelCost : Cost {
  /// The first of them.
  const StepInfo* step = nullptr;
  double share = 0;

  double gflops_per_second() const { return seconds > 0 ? flops / seconds / 1e9 : 0; }
};

// Slowest first.
std::vector<KernelCost> group_by_kernel(const Measurements& measured) {
  std::map<std::tuple<std::string, std::string, std::string>, KernelCost> groups;
  double total_seconds = 0;
  for (std::size_t index = 0; const StepInfo& step : measured.steps) {
    const Cost& cost = measured.costs[index++];
    if (cost.calls == 0) continue;
    KernelCost& group = groups[{step.op_type, step.kernel, step.provider}];
    if (group.step == nullptr) group.step = &step;
    group.calls += cost.calls;
    group.seconds += cost.seconds;
    group.flops += cost.flops;
    total_seconds += cost.seconds;
  }
  std::vector<KernelCost> result;
  for (auto& [key, group] : groups) {
    group.share = total_seconds > 0 ? group.seconds / total_seconds : 0;
    result.push_back(group);
  }
  std::ranges::stable_sort(result, std::greater{}, &KernelCost::seconds);
  return result;
}

Json operators_to_json(const Measurements& measured) {
  Json operators = Json::array();
  for (const KernelCost& cost : group_by_kernel(measured)) {
    operators.push_back({{"op_type", cost.step->op_type},
                         {"kernel", cost.step->kernel},
                         {"provider", cost.step->provider},
                         {"calls", cost.calls},
                         {"seconds", cost.seconds},
                         {"share", cost.share},
                         {"flops", cost.flops},
                         {"gflops_per_second", cost.gflops_per_second()}});
  }
  return operators;
}

Json transfers_to_json(const Measurements& measured) {
  Json transfers = Json::array();
  for (std::size_t index = 0; index < measured.steps.size(); ++index) {
    if (!is_transfer(measured.steps[index])) continue;
    const Cost& cost = measured.costs[index];
    transfers.emplace_back(transfer_to_json(measured.steps[index], index))
        .update({{"calls", cost.calls}, {"bytes", cost.bytes}, {"seconds", cost.seconds}});
  }
  return transfers;
}

Json to_json(const Measurements& measured, double load_seconds, const Session& session,
             const NamedValues& inputs) {
  Json report = providers_to_json(session);
  report.update(
      {{"intra_threads", session.intra_threads()},
       {"inputs", Json::array()},
       {"prepared", measured.prepared},
       {"load_seconds", load_seconds},
       {"first_run_seconds", measured.first_run_seconds},
       {"runs", measured.latencies.size()},
       {"latency_seconds", {{"mean", mean(measured.latencies)}}},
       {"peak_memory_bytes", measured.peak_memory_bytes ? Json(*measured.peak_memory_bytes) : Json()},
       {"operators", operators_to_json(measured)},
       {"transfers", transfers_to_json(measured)}});
  for (const auto& [name, value] : inputs)
    report["inputs"].push_back({{"name", name}, {"type", describe(value)}});
  for (const Percentile percentile : kPercentiles)
    report["latency_seconds"][percentile.name] = percentile.of(measured.latencies);
  if (measured.trace) report["trace"] = *measured.trace;
  return report;
}

void print_session(const Measurements& measured, double load_seconds, const Session& session) {
  const auto is_on_cuda = [](const StepInfo& step) { return step.device.type == DeviceType::Cuda; };
  Table table("Session", "<<");
  table.add({"provider", describe_providers(session)});
  if (!session.hardware().empty()) table.add({"hardware", describe_hardware(session)});
  if (const std::string lost = describe_losses(session); !lost.empty())
    table.add({"without", lost + "; `ferrule explain` says why"});
  if (std::ranges::any_of(measured.steps, is_on_cuda))
    table.add({"CUDA graph", describe_cuda_graph(session)});
  table.add({"threads", fmt::to_string(session.intra_threads())});
  table.add({"buffers", measured.prepared ? "prepared" : "new in each run"});
  table.add({"load", format_seconds(load_seconds)});
  table.add({"first run", format_seconds(measured.first_run_seconds)});
  if (measured.peak_memory_bytes) table.add({"peak memory", format_bytes(*measured.peak_memory_bytes)});
  if (measured.trace) table.add({"trace", *measured.trace});
  table.print();
}

void print_latencies(const std::vector<double>& latencies) {
  Table table("Latency over " + format_plural(latencies.size(), "run"), "<>");
  for (const Percentile percentile : kPercentiles)
    table.add({percentile.name, format_seconds(percentile.of(latencies))});
  table.add({"mean", format_seconds(mean(latencies))});
  table.print();
}

void print_operators(const Measurements& measured) {
  Table table("Operators, per run", "<<<>>>>");
  table.add({"operator", "kernel", "provider", "calls", "time", "share", "GFLOP/s"});
  for (const KernelCost& cost : group_by_kernel(measured)) {
    table.add({cost.step->op_type, cost.step->kernel, cost.step->provider, fmt::format("{:g}", cost.calls),
               format_seconds(cost.seconds), fmt::format("{:.1f}%", 100 * cost.share),
               cost.flops > 0 ? fmt::format("{:.1f}", cost.gflops_per_second()) : ""});
  }
  table.print();
}

void print_transfers(const Measurements& measured) {
  Table table("Transfers, per run", "<<<>>");
  for (std::size_t index = 0; const StepInfo& step : measured.steps) {
    const Cost& cost = measured.costs[index++];
    if (!is_transfer(step) || cost.calls == 0) continue;
    table.add({route_of(step), step.inputs.at(0).name, step.inputs.at(0).type,
               format_bytes(std::llround(cost.bytes)), format_seconds(cost.seconds)});
  }
  table.print();
}

}  // namespace

void bench_command(const Request& request, const BenchRequest& bench) {
  const auto start = std::chrono::steady_clock::now();
  const Session session = load_session(request);
  const double load_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const NamedValues inputs = gather_inputs(bench.inputs, session.info());
  const Measurements measured = showing(
      "Timing", [&] { return measure(session, inputs, bench, request.options.profiling.has_value()); });
  if (request.json) return print_json(to_json(measured, load_seconds, session, inputs));

  Table given("Inputs", "<<");
  for (const auto& [name, value] : inputs) given.add({name, describe(value)});
  given.print();
  print_session(measured, load_seconds, session);
  print_latencies(measured.latencies);
  print_operators(measured);
  print_transfers(measured);
}

}  // namespace ferrule::cli
