#include "costs.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace ferrule::cli {
namespace {

std::string per_second(double rate, std::string_view unit) {
  return std::isinf(rate) ? "unlimited" : fmt::format("{:.3g} G{}/s", rate / 1e9, unit);
}

}  // namespace

// An infinite rate becomes null.
Json estimate_to_json(const CostEstimate& estimate) {
  Json rates = Json::object();
  for (const auto& [provider, own] : estimate.rates) {
    rates[provider] = {{"flops_per_second", own.flops_per_second},
                       {"bytes_per_second", own.bytes_per_second},
                       {"launch_seconds", own.launch_seconds},
                       {"transfer_bytes_per_second", own.transfer_bytes_per_second},
                       {"transfer_seconds", own.transfer_seconds}};
  }
  return {{"in_use", estimate.in_use},
          {"reason", estimate.reason},
          {"seconds", estimate.seconds},
          {"cpu_seconds", estimate.cpu_seconds ? Json(*estimate.cpu_seconds) : Json()},
          {"rates", rates},
          {"open_dimensions", estimate.open_dimensions}};
}

void print_costs(const CostEstimate& estimate) {
  Table rates("Rates", "<>>>>>");
  if (!estimate.rates.empty())
    rates.add({"provider", "products", "memory", "a node", "transfers", "a transfer"});
  for (const auto& [provider, own] : estimate.rates) {
    const bool is_cpu = provider == "cpu";
    rates.add({provider, per_second(own.flops_per_second, "FLOP"), per_second(own.bytes_per_second, "B"),
               format_seconds(own.launch_seconds),
               is_cpu ? "" : per_second(own.transfer_bytes_per_second, "B"),
               is_cpu ? "" : format_seconds(own.transfer_seconds)});
  }
  rates.print();
  Table table("ByCost", "<<");
  if (!estimate.in_use) table.add({"not in use", estimate.reason + ", so the placement is ByPriority"});
  if (estimate.in_use) table.add({"estimate as placed", format_seconds(estimate.seconds)});
  if (estimate.cpu_seconds) table.add({"on the CPU alone", format_seconds(*estimate.cpu_seconds)});
  if (!estimate.open_dimensions.empty())
    table.add({"counted as 1", fmt::to_string(fmt::join(estimate.open_dimensions, ", "))});
  table.print();
}

}  // namespace ferrule::cli
