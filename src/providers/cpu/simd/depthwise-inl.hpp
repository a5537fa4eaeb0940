// The one depthwise kernel, on floats and on bytes.
#if defined(FERRULE_SIMD_DEPTHWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_DEPTHWISE_INL
#undef FERRULE_SIMD_DEPTHWISE_INL
#else
#define FERRULE_SIMD_DEPTHWISE_INL
#endif

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

template <int64_t kPixels>
using PixelSums = std::array<Vector, kPixels>;

HWY_INLINE bool is_inside(int64_t position, int64_t size) {
  return static_cast<std::uint64_t>(position) < static_cast<std::uint64_t>(size);
}

/// One row of taps of a known width and stride. Each input is loaded once, for all the pixels that use it.
/// Only `kMargin` inputs at each end can lie in the padding.
template <int64_t kPixels, int64_t kWidth, int64_t kStride, int64_t kMargin, typename Source>
HWY_INLINE void add_known_taps(PixelSums<kPixels>& sums, const DepthwiseRow& row, const Source& source,
                               const typename Source::Element* input, const float* weights, int64_t first) {
  constexpr int64_t kInputs = (kPixels - 1) * kStride + kWidth;
  std::array<Vector, kWidth> taps;
  FERRULE_UNROLL for (int64_t tap = 0; tap < kWidth; ++tap) taps[tap] =
      load(weights + tap * row.pixel_stride);
  FERRULE_UNROLL for (int64_t i = 0; i < kInputs; ++i) {
    if (std::min(i, kInputs - 1 - i) < kMargin && !is_inside(first + i, row.input_width)) continue;
    const Vector x = source.load(input + (first + i) * row.pixel_stride, Whole{});
    FERRULE_UNROLL for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
      const int64_t tap = i - pixel * kStride;
      if (tap >= 0 && tap < kWidth) sums[pixel] = hn::MulAdd(x, taps[tap], sums[pixel]);
    }
  }
}

template <int64_t kPixels, typename Source, typename Access>
HWY_INLINE void add_any_taps(PixelSums<kPixels>& sums, const DepthwiseRow& row, const Source& source,
                             const typename Source::Element* input, const float* weights, int64_t first,
                             Access access) {
  for (int64_t tap = 0; tap < row.kernel_width; ++tap) {
    const Vector weight = access.load(weights + tap * row.pixel_stride);
    FERRULE_UNROLL for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
      const int64_t position = first + pixel * row.stride + tap * row.dilation;
      if (!is_inside(position, row.input_width)) continue;
      sums[pixel] = hn::MulAdd(source.load(input + position * row.pixel_stride, access), weight, sums[pixel]);
    }
  }
}

/// One vector of channels of `kPixels` neighbouring pixels. A width of 0 stands for any geometry.
template <int64_t kPixels, int64_t kWidth, int64_t kStride, int64_t kMargin, typename Source, typename Access>
HWY_INLINE void convolve_vector(const DepthwiseRow& row, const Source& source, const SplitEpilogue& epilogue,
                                int64_t first_pixel, int64_t channel, Access access) {
  PixelSums<kPixels> sums;
  const Vector bias = row.epilogue.bias != nullptr ? access.load(row.epilogue.bias + channel) : zero();
  FERRULE_UNROLL for (int64_t pixel = 0; pixel < kPixels; ++pixel) sums[pixel] = bias;
  const int64_t first = first_pixel * row.stride - row.pad;
  for (int64_t tap_row = 0; tap_row < row.tap_rows; ++tap_row) {
    if (source.rows[tap_row] == nullptr) continue;
    const auto* input = source.rows[tap_row] + channel;
    const float* weights = row.weights + tap_row * row.kernel_width * row.pixel_stride + channel;
    if constexpr (kWidth == 0) {
      add_any_taps<kPixels>(sums, row, source, input, weights, first, access);
    } else {
      add_known_taps<kPixels, kWidth, kStride, kMargin>(sums, row, source, input, weights, first);
    }
  }
  const int64_t offset = first_pixel * row.pixel_stride + channel;
  if (epilogue.residual != nullptr) {
    FERRULE_UNROLL for (int64_t pixel = 0; pixel < kPixels; ++pixel) sums[pixel] =
        hn::Add(sums[pixel], access.load(epilogue.residual + offset + pixel * row.pixel_stride));
  }
  FERRULE_UNROLL for (int64_t pixel = 0; pixel < kPixels; ++pixel)
      access.store(epilogue.clamped(sums[pixel]), row.y + offset + pixel * row.pixel_stride);
}

/// The row has at least `kPixels` pixels. Its last block, and its last vector of channels, overlap
/// the one before, and compute some elements again.
template <int64_t kPixels, int64_t kWidth, int64_t kStride, int64_t kMargin, typename Source>
HWY_NOINLINE void convolve_blocks(const DepthwiseRow& arguments, const Source source) {
  const DepthwiseRow row = arguments;
  const SplitEpilogue epilogue(row.epilogue);
  for (int64_t next = 0; next < row.output_width; next += kPixels) {
    const int64_t pixel = std::min(next, row.output_width - kPixels);
    if constexpr (kWidth == 0) {
      if (row.channels < kLanes) {
        convolve_vector<kPixels, 0, 0, 0>(row, source, epilogue, pixel, 0, Part{row.channels});
        continue;
      }
    }
    for (int64_t channel = 0; channel < row.channels; channel += kLanes) {
      convolve_vector<kPixels, kWidth, kStride, kMargin>(row, source, epilogue, pixel,
                                                         std::min(channel, row.channels - kLanes), Whole{});
    }
  }
  const int64_t runs = row.channels == row.pixel_stride ? 1 : row.output_width;
  epilogue.after_store(row.y, 0, row.pixel_stride, runs, row.output_width / runs * row.channels);
}

template <int64_t kWidth, int64_t kStride, typename Source>
void convolve_row(const DepthwiseRow& row, const Source& source) {
  // Eight independent sums keep both multipliers busy, and leave registers for seven taps. Seven are taken
  // where they make as few blocks.
  constexpr int64_t kHalf = kWidth / 2;
  constexpr int64_t kAll = 32;
  const int64_t width = row.output_width;
  const int64_t overhang = (width - 1) * row.stride + kWidth - row.pad - row.input_width;
  if (width < 4) return convolve_blocks<1, kWidth, kStride, kAll>(row, source);
  if (width < 7) return convolve_blocks<4, kWidth, kStride, kAll>(row, source);
  if constexpr (kWidth > 0) {
    if (std::max(row.pad, overhang) <= kHalf) {
      return (width + 6) / 7 == (width + 7) / 8 ? convolve_blocks<7, kWidth, kStride, kHalf>(row, source)
                                                : convolve_blocks<8, kWidth, kStride, kHalf>(row, source);
    }
  }
  convolve_blocks<7, kWidth, kStride, kAll>(row, source);
}

/// `source` has the input `rows`, in place of those of `row`, and loads their `Element`s as floats.
template <typename Source>
void convolve_depthwise(const DepthwiseRow& row, const Source& source) {
  if (kLanes > 1 && row.dilation == 1 && row.channels >= kLanes) {
    if (row.kernel_width == 3 && row.stride == 1) return convolve_row<3, 1>(row, source);
    if (row.kernel_width == 3 && row.stride == 2) return convolve_row<3, 2>(row, source);
    if (row.kernel_width == 5 && row.stride == 1) return convolve_row<5, 1>(row, source);
    if (row.kernel_width == 5 && row.stride == 2) return convolve_row<5, 2>(row, source);
    if (row.kernel_width == 7 && row.stride == 1) return convolve_row<7, 1>(row, source);
  }
  convolve_row<0, 0>(row, source);
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
