// The matrix product behind MatMul, Gemm, attention and convolutions.
#pragma once

#include "providers/webgpu/layer.hpp"

namespace ferrule::detail::webgpu {

/// The sums are x[rows, depth] * weights[depth, columns], where `depth` has the strides of both.
void plan_product(Plan& plan, const Layer& layer, const Axis& depth);

/// The same for a shader that reads its own left matrix. It must have these, of which the second gives four
/// elements from `k` on, with zeros past the depth:
///
///     fn row_start(origin: i32, row: i32) -> vec4i
///     fn left(start: vec4i, k: i32) -> vec4f
void launch_product(Shader& shader, const Layer& layer, const Axis& depth);

}  // namespace ferrule::detail::webgpu
