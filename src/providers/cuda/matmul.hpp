#pragma once

#include "providers/cuda/layer.hpp"

namespace ferrule::detail::cuda {

/// result = alpha * x * weights. `sizes` are the result's, and all strides are for its rank: the batch's
/// axes, and then the rows and the columns, of which one is contiguous.
void plan_products(Plan& plan, DataType type, const Shape& sizes, std::int64_t depth, const Strided& x,
                   const Strided& weights, const Strided& result, float alpha = 1);

/// Finishes a layer whose sums are dense x[rows, depth] times the transpose of dense weights[columns, depth].
/// That order of the weights is the only one in which Hopper's fastest kernels take float32.
void finish_with_product(Plan& plan, Layer& layer, std::int64_t rows, std::int64_t columns,
                         std::int64_t depth, Place x, Place weights);

}  // namespace ferrule::detail::cuda
