// Resize, and Upsample, its older form.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.hpp"
#include "ir/operator.hpp"
#include "ops/resample.hpp"

namespace ferrule::detail {

/// How a position of the output maps to one of the input.
enum class ResizeCoordinates : std::uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  TfHalfPixel,
  AlignCorners,
  Asymmetric,
  CropAndResize,
};

/// Which element is the nearest.
enum class ResizeRounding : std::uint8_t {
  HalfDown,
  HalfUp,
  Down,
  Up,
  /// The only way before opset 11: up along an axis that shrinks, and otherwise down.
  UpIfShrinking,
};

struct ResizeParams {
  Interpolation mode = Interpolation::Nearest;
  ResizeCoordinates coordinates = ResizeCoordinates::Asymmetric;
  ResizeRounding rounding = ResizeRounding::UpIfShrinking;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coefficient = 0;
  float extrapolation_value = 0;
};

ResizeParams resize_params(const Node& node);

struct ResizedAxis {
  std::size_t axis = 0;
  std::int64_t input_size = 1;
  std::int64_t output_size = 1;
  /// The scale, as a fraction, so that a position halfway between two elements is found to be exactly there.
  double numerator = 1;
  double denominator = 1;
  /// The region of interest, as shares of the input.
  double start = 0;
  double end = 1;

  double scale() const { return numerator / denominator; }
};

/// The axes that a node changes, outermost first, once its rule has accepted it and given an output that is
/// not empty. `inputs` are the node's four, with null for those that it lacks.
std::vector<ResizedAxis> resized_axes(const Node& node, std::span<const Tensor* const, 4> inputs,
                                      const Shape& output);

void add_resize_operators(OperatorTable& table);

}  // namespace ferrule::detail
