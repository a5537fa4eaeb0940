// IntegerConv and IntegerLinear are FusedConv and Linear on int8 or uint8, with constant weights. Their sums
// of (x - x_zero) * (weights - weight_zero) are exact, and wrap at 32 bits. The result is
//
//   - without a scale, the sums plus the integer bias, in int32;
//   - with one, those times the scale, through the epilogue, in float32;
//   - with `output_dtype`, those in bytes, on the `output_grid`. A residual is then bytes of the same
//     shape on the `residual_grid`. Before it is added, the value is rounded to bytes in steps of
//     `inner_step`, which are read on the `inner_grid`.
//
// A grid is the floats {scale, zero point, lowest, highest}. Only passes make these nodes, and they answer
// for the types and for the sizes of the constants.
#pragma once

#include "ir/shape_context.hpp"
#include "ops/cast.hpp"
#include "ops/epilogue.hpp"

namespace ferrule::detail {

// These follow the inputs of the epilogue. `kLayerScale` and `kWeightZero` have one value, or one for each
// output channel.
inline constexpr std::size_t kLayerScale = 4;
inline constexpr std::size_t kInputZero = 5;
inline constexpr std::size_t kWeightZero = 6;
inline constexpr std::size_t kIntegerBias = 7;
inline constexpr std::size_t kIntegerLayerInputs = 8;

inline DataType integer_layer_type(const ShapeContext& context) {
  return type_attribute(context.attributes(), "output_dtype",
                        context.has_input(kLayerScale) ? DataType::Float32 : DataType::Int32);
}

}  // namespace ferrule::detail
