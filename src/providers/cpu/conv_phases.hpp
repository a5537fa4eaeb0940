// A transposed convolution as ordinary ones, in which every product counts and every output is written once.
//
// Along an axis, the output before its pads are cut off is a row of cells of `stride` pixels, and a pixel's
// place in its cell is its phase. With a kernel of 5 and a stride of 3:
//
//     phase 0 of cell q  =  x[q] w[0] + x[q - 1] w[3]
//     phase 1            =  x[q] w[1] + x[q - 1] w[4]
//     phase 2            =  x[q] w[2]
//
// Phases that read the same inputs, here the first two, form a band. One band of each axis makes a matrix
// product, with a row for each cell and a column for each phase and output channel.
#pragma once

#include <array>
#include <vector>

#include "ops/conv.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {

struct Band {
  int64_t first_phase;
  int64_t phases;
  /// How many positions before its cell each input lies.
  Ints lags;
};

using Triple = std::array<int64_t, kImageAxes>;

/// The place along each axis of an entry of a row-major array.
inline Triple unravel(int64_t index, const Triple& sizes) {
  return {index / sizes[2] / sizes[1], index / sizes[2] % sizes[1], index % sizes[2]};
}

inline int64_t volume(const Triple& sizes) { return checked_mul(checked_mul(sizes[0], sizes[1]), sizes[2]); }

/// The matrix product of one band of each axis.
struct PhaseProduct {
  std::array<Band, kImageAxes> bands;
  Triple phases;
  Triple taps;
  /// Of one group: [taps][input channels] by [phases][output channels].
  int64_t depth;
  int64_t columns;
  /// Where its weights start, for the first group.
  int64_t weights;
};

/// The products for weights of one shape.
struct PhaseDecomposition {
  static PhaseDecomposition of(const Microkernels& simd, const Shape& weights, const ConvParams& params);

  /// Writes `packed_floats`.
  void pack_weights(const Microkernels& simd, const float* weights, float* packed) const;

  std::array<WindowAxis, kImageAxes> axes{};
  int64_t groups = 1;
  /// In a group.
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  /// Each channel is a group of its own. That is described as one group with one input channel, which stands
  /// for another in each column.
  bool is_depthwise = false;
  /// Some phases meet no tap, and are only the bias.
  bool has_gaps = false;
  std::vector<PhaseProduct> products{};
  int64_t packed_floats = 0;
};

}  // namespace ferrule::detail::cpu
