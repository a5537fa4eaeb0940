#pragma once

#include <cstdint>

#include "ops/window.hpp"

namespace ferrule::detail {

/// Of Conv and FusedConv, whose weights are both [output channels, channels in a group, kernel...].
struct ConvParams {
  Window window;
  std::int64_t groups = 1;
};

ConvParams conv_params(const Node& node, const Shape& weights);

}  // namespace ferrule::detail
