#include "providers/cpu/conv_phases.hpp"

#include <algorithm>
#include <map>

namespace ferrule::detail::cpu {
namespace {

std::vector<Band> bands_of(const WindowAxis& axis) {
  std::map<int64_t, Ints> lags_by_phase;
  for (int64_t tap = 0; tap < axis.kernel; ++tap)
    lags_by_phase[tap * axis.dilation % axis.stride].push_back(tap * axis.dilation / axis.stride);
  std::vector<Band> bands;
  for (const auto& [phase, lags] : lags_by_phase) {
    if (!bands.empty() && bands.back().first_phase + bands.back().phases == phase &&
        bands.back().lags == lags) {
      ++bands.back().phases;
    } else {
      bands.push_back({phase, 1, lags});
    }
  }
  return bands;
}

void add_product(const Microkernels& simd, PhaseDecomposition& parts,
                 const std::array<Band, kImageAxes>& bands) {
  const Triple phases = {bands[0].phases, bands[1].phases, bands[2].phases};
  const Triple taps = {std::ssize(bands[0].lags), std::ssize(bands[1].lags), std::ssize(bands[2].lags)};
  const int64_t depth = volume(taps) * parts.input_channels;
  const int64_t columns = volume(phases) * parts.output_channels;
  parts.products.push_back({bands, phases, taps, depth, columns, parts.packed_floats});
  parts.packed_floats += parts.groups * packed_size(simd, depth, columns);
}

int64_t kernel_size(const PhaseDecomposition& parts) {
  return parts.axes[0].kernel * parts.axes[1].kernel * parts.axes[2].kernel;
}

/// The place in the kernel of the weight that joins one of a product's taps to one of its phases.
int64_t kernel_index(const PhaseDecomposition& parts, const PhaseProduct& product, const Triple& tap,
                     const Triple& phase) {
  int64_t index = 0;
  for (std::size_t axis = 0; axis < kImageAxes; ++axis) {
    const WindowAxis& sizes = parts.axes[axis];
    const Band& band = product.bands[axis];
    index = index * sizes.kernel +
            (band.lags[tap[axis]] * sizes.stride + band.first_phase + phase[axis]) / sizes.dilation;
  }
  return index;
}

void pack_group(const PhaseDecomposition& parts, const PhaseProduct& product, int64_t width,
                const float* weights, float* packed) {
  const int64_t inputs = parts.input_channels;
  const int64_t outputs = parts.output_channels;
  const int64_t size = kernel_size(parts);
  for (int64_t column = 0, count = 0; column < product.columns; column += count) {
    count = std::min(width - column % width, outputs - column % outputs);
    float* to = packed + column / width * width * product.depth + column % width;
    for (int64_t tap = 0; tap < volume(product.taps); ++tap) {
      const float* from =
          weights + column % outputs * size +
          kernel_index(parts, product, unravel(tap, product.taps), unravel(column / outputs, product.phases));
      for (int64_t input = 0; input < inputs; ++input) {
        for (int64_t i = 0; i < count; ++i)
          to[(tap * inputs + input) * width + i] = from[(input * outputs + i) * size];
      }
    }
  }
}

}  // namespace

PhaseDecomposition PhaseDecomposition::of(const Microkernels& simd, const Shape& weights,
                                          const ConvParams& params) {
  const bool depthwise = params.groups > 1 && weights[0] == params.groups && weights[1] == 1;
  PhaseDecomposition parts{.groups = depthwise ? 1 : params.groups,
                           .input_channels = weights[0] / params.groups,
                           .output_channels = depthwise ? params.groups : weights[1],
                           .is_depthwise = depthwise,
                           .has_gaps = weights.element_count() == 0};
  if (parts.has_gaps) return parts;
  std::ranges::copy_backward(params.window.axes, parts.axes.end());
  std::array<std::vector<Band>, kImageAxes> bands;
  for (std::size_t axis = 0; axis < kImageAxes; ++axis) {
    bands[axis] = bands_of(parts.axes[axis]);
    int64_t phases = 0;
    for (const Band& band : bands[axis]) phases += band.phases;
    parts.has_gaps |= phases < parts.axes[axis].stride;
  }
  for (const Band& depth : bands[0]) {
    for (const Band& height : bands[1]) {
      for (const Band& width : bands[2]) add_product(simd, parts, {depth, height, width});
    }
  }
  return parts;
}

void PhaseDecomposition::pack_weights(const Microkernels& simd, const float* weights, float* packed) const {
  std::fill_n(packed, packed_floats, 0.0F);
  const int64_t group_size = input_channels * output_channels * kernel_size(*this);
  for (const PhaseProduct& product : products) {
    for (int64_t group = 0; group < groups; ++group) {
      pack_group(*this, product, simd.panel_width, weights + group * group_size,
                 packed + product.weights + group * packed_size(simd, product.depth, product.columns));
    }
  }
}

}  // namespace ferrule::detail::cpu
