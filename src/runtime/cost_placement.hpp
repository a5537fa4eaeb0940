#pragma once

#include "ferrule/report.hpp"
#include "runtime/router.hpp"
#include "runtime/workload.hpp"

namespace ferrule::detail {

/// Splits the graph between the CPU and each other provider that has rates, by a minimum cut, and makes the
/// router follow the fastest of those splits. The CPU and one other must have rates.
CostEstimate route_by_cost(const Graph& graph, const Workload& workload, std::map<std::string, Rates> rates,
                           Router& router);

}  // namespace ferrule::detail
