// The `ByCost` policy, as a session applies it.
#pragma once

#include "ferrule/report.hpp"
#include "ir/model.hpp"
#include "runtime/router.hpp"

namespace ferrule::detail {

/// Finds the rates, and has the router follow the cheapest split of the simplified model. Without rates it
/// warns, and leaves the router to the priorities.
CostEstimate apply_by_cost(const ByCost& policy, Model& model, const Options& options, Router& router);

}  // namespace ferrule::detail
