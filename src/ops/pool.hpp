#pragma once

#include "ops/window.hpp"

namespace ferrule::detail {

/// Of MaxPool, AveragePool and LpPool, in either layout.
struct PoolParams {
  Window window;
  bool count_include_pad = false;
  /// In MaxPool's indices, the first spatial axis counts fastest.
  bool column_major = false;
};

PoolParams pool_params(const Node& node);

/// The `p` of LpPool and GlobalLpPool. It is positive and finite.
double pool_norm_order(const Node& node);

/// Of LRN, in either layout: y = x / (bias + alpha / size * sum of squares) ^ beta.
struct LrnParams {
  std::int64_t size = 1;
  float alpha = 0;
  float beta = 0;
  float bias = 0;
};

LrnParams lrn_params(const Node& node);

}  // namespace ferrule::detail
