#pragma once

#include "ops/normalization.hpp"
#include "providers/cuda/plan.hpp"

namespace ferrule::detail::cuda {

/// Over the axes of a dense tensor that `axes` names. `args` says which kind. Over the last axis, the result
/// may be the source.
void plan_softmax(Plan& plan, DataType type, const Shape& shape, SoftmaxParams axes, Softmax args, Place from,
                  Place to);

}  // namespace ferrule::detail::cuda
