#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The functions that a convolution or a matrix product can apply to its result.
enum class ActivationKind : std::uint8_t {
  None,
  Clip,  ///< To [alpha, beta]; Relu is [0, infinity].
  LeakyRelu,
  HardSigmoid,
  HardSwish,
  Sigmoid,
  Swish,
  Gelu,
  GeluTanh,
  Tanh,
};

/// `alpha` and `beta` are the operator's attributes of those names, where it has them.
struct Activation {
  ActivationKind kind = ActivationKind::None;
  float alpha = 0;
  float beta = 0;
};

/// The numbers in the formula of a function of one element. They are the attributes `alpha` and `beta`,
/// Selu's `gamma` being its beta; for Relu, and for Clip before opset 11, they are the bounds.
struct Coefficients {
  float alpha = 0;
  float beta = 0;
};

/// With the operator's defaults; zeros if it has no coefficients.
Coefficients coefficients_of(const Node& node);

/// Whether a Gelu node asks for the tanh approximation.
bool uses_tanh_approximation(const Node& node);

/// The activation that a float32 node computes from its first input, if it is one and its parameters are
/// attributes or constants.
std::optional<Activation> activation_of(const Node& node, const WeightResolver& weights);

}  // namespace ferrule::detail
