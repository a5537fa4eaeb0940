#pragma once

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The mean and the standard deviation of a normal distribution, or the two ends of a uniform one.
struct DistributionParams {
  float first = 0;
  float second = 1;
};

/// For RandomNormal, RandomUniform and their Like forms.
DistributionParams distribution_params(const Node& node);

}  // namespace ferrule::detail
