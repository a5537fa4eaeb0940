// Operators of object detectors, and the one that reads their images.
#pragma once

#include <cstdint>

#include "ir/graph.hpp"

namespace ferrule::detail {

struct RoiAlignParams {
  bool takes_maximum = false;
  /// Whether the centre of the first pixel is at 0.5 in a region's coordinates.
  bool half_pixel = false;
  /// Samples along each side of a bin, or 0 for about one to a pixel.
  std::int64_t sampling_ratio = 0;
  float spatial_scale = 1;
};

RoiAlignParams roi_align_params(const Node& node);

enum class PixelFormat : std::uint8_t { Rgb, Bgr, Grayscale };

PixelFormat pixel_format(const Node& node);

constexpr std::int64_t channel_count(PixelFormat format) { return format == PixelFormat::Grayscale ? 1 : 3; }

}  // namespace ferrule::detail
