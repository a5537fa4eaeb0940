// The ways to compute a channels-last convolution.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ops/conv.hpp"
#include "providers/cpu/image.hpp"
#include "providers/cpu/simd/arguments.hpp"

namespace ferrule::detail::cpu {

struct ConvOperands {
  const float* x;
  const float* packed_weights;
  float* y;
  Epilogue epilogue;
};

/// A method, planned for one geometry.
using ConvRunner = std::function<void(const KernelContext&, const ConvOperands&)>;

/// A method for weights of one shape.
class ConvMethod {
 public:
  virtual ~ConvMethod() = default;

  virtual std::string name() const = 0;
  /// In floats.
  virtual int64_t packed_weight_size() const = 0;
  virtual void pack_weights(const float* weights, float* packed) const = 0;
  /// For `prepare`. The runner refers to the method.
  virtual ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const = 0;
};

/// Any convolution, as a matrix product that reads the image in place. With `holds_halves` the weights are
/// packed as float16. That allocates, so they must be constant.
std::unique_ptr<ConvMethod> make_direct_conv(const Microkernels& simd, const Shape& weights,
                                             const ConvParams& params, bool holds_halves = false);

/// Null unless the groups, or all the output channels, fill at most half a vector. Packing its weights
/// allocates, so they must be constant.
std::unique_ptr<ConvMethod> make_narrow_conv(const Microkernels& simd, const Shape& weights,
                                             const ConvParams& params);

/// For one input and one output channel in each group.
std::unique_ptr<ConvMethod> make_depthwise_conv(const Microkernels& simd, const Shape& weights);

inline bool is_depthwise(const Shape& weights, const ConvParams& params) {
  return params.groups > 1 && weights[0] == params.groups && weights[1] == 1;
}

/// The arguments for any output row of it, but for the places of that row and its inputs.
DepthwiseRow depthwise_row(const ImageGeometry& geometry, const float* packed_weights);

/// Whether a FusedConv has constant weights, and is a plain product of each pixel with them.
bool is_pointwise(const Node& conv);

/// Any transposed convolution. Its epilogue has no residual.
std::unique_ptr<ConvMethod> make_transposed_conv(const Microkernels& simd, const Shape& weights,
                                                 const ConvParams& params);

/// Null unless Winograd's method applies and is expected to be faster on an input of this type. Packing its
/// weights allocates, so they must be constant.
std::unique_ptr<ConvMethod> make_winograd_conv(const Microkernels& simd, const Shape& weights,
                                               const ConvParams& params,
                                               const std::optional<ImageDims>& input);

/// The same for a convolution along one axis.
std::unique_ptr<ConvMethod> make_winograd_line_conv(const Microkernels& simd, const Shape& weights,
                                                    const ConvParams& params,
                                                    const std::optional<ImageDims>& input);

}  // namespace ferrule::detail::cpu
