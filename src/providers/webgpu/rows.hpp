#pragma once

#include "ops/normalization.hpp"
#include "providers/webgpu/plan.hpp"

namespace ferrule::detail::webgpu {

enum class Softmax : std::uint8_t { Plain, Logarithmic, ZeroingNan };

/// Over the axes of a dense tensor that `axes` names. The result may be the source.
void plan_softmax(Plan& plan, const Shape& shape, SoftmaxParams axes, Softmax kind, Place from, Place to);

}  // namespace ferrule::detail::webgpu
