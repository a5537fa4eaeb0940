// What `explain` says about the placement `ByCost`.
#pragma once

#include "ferrule/report.hpp"
#include "terminal.hpp"

namespace ferrule::cli {

Json estimate_to_json(const CostEstimate& estimate);
void print_costs(const CostEstimate& estimate);

}  // namespace ferrule::cli
