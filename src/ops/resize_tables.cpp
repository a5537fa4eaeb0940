#include "ops/resize_tables.hpp"

#include <algorithm>
#include <cmath>

#include "ops/interpolation.hpp"

namespace ferrule::detail {
namespace {

/// Up to here, rounding to float32 moves a position by less than a hundredth of an element.
constexpr double kFinePositions = 0x1p17;

double unscaled(const ResizeParams& params, const ResizedAxis& axis, double position) {
  const double quotient = position * axis.denominator / axis.numerator;
  // A scale that is no ratio of sizes has the precision of float32. At 0.6, position 3 comes from 5, not 4.
  const bool is_coarse =
      params.mode == Interpolation::Nearest && axis.numerator != std::floor(axis.numerator);
  return is_coarse && quotient < kFinePositions ? static_cast<float>(quotient) : quotient;
}

/// Where an output position lies in the input.
double source_of(const ResizeParams& params, const ResizedAxis& axis, std::int64_t position) {
  const auto x = static_cast<double>(position);
  const auto input = static_cast<double>(axis.input_size);
  const auto output = static_cast<double>(axis.output_size);
  const double centre = unscaled(params, axis, x + 0.5);
  switch (params.coordinates) {
    case ResizeCoordinates::HalfPixel: return centre - 0.5;
    case ResizeCoordinates::HalfPixelSymmetric:
      return input / 2 + (x + 0.5 - output / 2) * axis.denominator / axis.numerator - 0.5;
    case ResizeCoordinates::PytorchHalfPixel: return output > 1 ? centre - 0.5 : 0;
    case ResizeCoordinates::TfHalfPixel: return centre;
    case ResizeCoordinates::AlignCorners: return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case ResizeCoordinates::Asymmetric: return unscaled(params, axis, x);
    case ResizeCoordinates::CropAndResize: break;
  }
  if (output == 1) return (axis.start + axis.end) * (input - 1) / 2;
  // In this form, a region that ends at 1 ends exactly at the last element.
  return (axis.start * (output - 1 - x) + axis.end * x) * (input - 1) / (output - 1);
}

bool is_extrapolated(const ResizeParams& params, const ResizedAxis& axis, double source) {
  const bool is_inside = source >= 0 && source <= static_cast<double>(axis.input_size - 1);
  return params.coordinates == ResizeCoordinates::CropAndResize && !is_inside;
}

/// Never far outside the input, whatever the region of interest holds.
double bounded_source_of(const ResizeParams& params, const ResizedAxis& axis, std::int64_t position) {
  const double source = source_of(params, axis, position);
  return is_extrapolated(params, axis, source) ? 0 : source;
}

double rounded(double source, ResizeRounding rounding, double scale) {
  switch (rounding) {
    case ResizeRounding::HalfDown: return std::ceil(source - 0.5);
    case ResizeRounding::HalfUp: return std::floor(source + 0.5);
    case ResizeRounding::Down: return std::floor(source);
    case ResizeRounding::Up: return std::ceil(source);
    case ResizeRounding::UpIfShrinking: break;
  }
  return scale < 1 ? std::ceil(source) : std::floor(source);
}

/// Appends the window around `source`. Beyond its ends, the input repeats its first and last element.
void add_window(AxisFilter& filter, const ResizeParams& params, const ResizedAxis& axis, double source) {
  const double stretch = params.antialias ? std::max(1.0, 1 / axis.scale()) : 1.0;
  const double radius = filter_radius(params.mode) * stretch;
  const auto begin = static_cast<std::int64_t>(std::floor(source - radius));
  const auto end = static_cast<std::int64_t>(std::ceil(source + radius));
  const auto inside = [&](std::int64_t i) { return std::clamp<std::int64_t>(i, 0, axis.input_size - 1); };

  std::vector<double>& weights = filter.weights;
  FilterWindow window{.first = inside(begin), .count = 0};
  double sum = 0;
  for (std::int64_t i = begin; i <= end; ++i) {
    const double distance = (static_cast<double>(i) - source) / stretch;
    const double weight = filter_weight(params.mode, distance, params.cubic_coefficient);
    if (weight == 0 || (params.exclude_outside && i != inside(i))) continue;
    if (window.count == 0) window.first = inside(i);
    for (; window.first + window.count <= inside(i); ++window.count) weights.push_back(0);
    weights.back() += weight;
    sum += weight;
  }
  if (window.count == 0) {
    window.count = 1;
    weights.push_back(0);
  }
  if (sum != 0) std::for_each(weights.end() - window.count, weights.end(), [&](double& w) { w /= sum; });
  filter.windows.push_back(window);
}

}  // namespace

Ints nearest_positions(const ResizeParams& params, const ResizedAxis& axis) {
  Ints positions(static_cast<std::size_t>(axis.output_size));
  for (std::int64_t i = 0; i < axis.output_size; ++i) {
    const double nearest = rounded(bounded_source_of(params, axis, i), params.rounding, axis.scale());
    positions[i] = std::clamp<std::int64_t>(static_cast<std::int64_t>(nearest), 0, axis.input_size - 1);
  }
  return positions;
}

Ints extrapolated_positions(const ResizeParams& params, const ResizedAxis& axis) {
  Ints positions;
  if (params.coordinates != ResizeCoordinates::CropAndResize) return positions;
  for (std::int64_t i = 0; i < axis.output_size; ++i) {
    if (is_extrapolated(params, axis, source_of(params, axis, i))) positions.push_back(i);
  }
  return positions;
}

AxisFilter axis_filter(const ResizeParams& params, const ResizedAxis& axis) {
  AxisFilter filter;
  filter.windows.reserve(static_cast<std::size_t>(axis.output_size));
  for (std::int64_t i = 0; i < axis.output_size; ++i)
    add_window(filter, params, axis, bounded_source_of(params, axis, i));
  return filter;
}

}  // namespace ferrule::detail
