#pragma once

#include "ops/window.hpp"

namespace ferrule::detail {

/// Of MaxPool and AveragePool, in either layout.
struct PoolParams {
  Window window;
  bool count_include_pad = false;
};

PoolParams pool_params(const Node& node);

}  // namespace ferrule::detail
