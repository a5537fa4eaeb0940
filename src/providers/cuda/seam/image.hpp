// Kernels that slide over images of float32 or float16. An item is a vector of one output pixel's channels.
#pragma once

#include "providers/cuda/seam/functions.hpp"
#include "providers/cuda/seam/walk.hpp"

namespace ferrule::detail::cuda {

/// An image with fewer has leading axes of size 1.
inline constexpr int kSpatialAxes = 3;

struct Slide {
  Index input = 1;
  Index output = 1;
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad_begin = 0;
  Index pad_end = 0;

  bool operator==(const Slide&) const = default;
};

/// From [batch, spatial..., channels] to the same. The standard layout is a batch of one-channel images.
struct Sliding {
  Grid grid{};
  Element type = Element::Float32;
  bool is_vectorized = false;
  const void* source = nullptr;
  void* result = nullptr;
  Index channels = 1;
  Divisor vectors{};
  Divisor outputs[kSpatialAxes]{};
  Slide axes[kSpatialAxes]{};
};

template <typename Body>
void with_types(const Sliding& args, const Body& body) {
  with_float_types(args.type, args.is_vectorized, body);
}

/// The taps of one window along one axis that fall on the input.
struct Taps {
  Index origin;
  Index first;
  Index last;
  /// How many fall on the input or its padding.
  Index padded;
};

FERRULE_PORTABLE Taps taps_of(const Slide& axis, Index position) {
  const Index origin = position * axis.stride - axis.pad_begin;
  const auto below = [&](Index limit) {
    const Index distance = limit - origin;
    const Index count = axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation;
    return distance <= 0 ? 0 : count < axis.kernel ? count : axis.kernel;
  };
  return {origin, below(0), below(axis.input), below(axis.input + axis.pad_end)};
}

struct WindowAt {
  Index channel;
  Index image;
  Taps taps[kSpatialAxes];

  FERRULE_PORTABLE WindowAt(const Sliding& args, Index item, Index vector) {
    channel = args.vectors.split(item) * vector;
    for (int a = kSpatialAxes - 1; a >= 0; --a) taps[a] = taps_of(args.axes[a], args.outputs[a].split(item));
    image = item;
  }

  /// Calls `visit(offset in the source, number of the tap)`.
  template <typename Visit>
  FERRULE_PORTABLE void for_each_tap(const Sliding& args, const Visit& visit) const {
    const auto& [depth, height, width] = args.axes;
    for (Index d = taps[0].first; d < taps[0].last; ++d) {
      const Index plane = image * depth.input + taps[0].origin + d * depth.dilation;
      for (Index h = taps[1].first; h < taps[1].last; ++h) {
        const Index row = plane * height.input + taps[1].origin + h * height.dilation;
        for (Index w = taps[2].first; w < taps[2].last; ++w) {
          const Index pixel = row * width.input + taps[2].origin + w * width.dilation;
          visit(pixel * args.channels + channel, (d * height.kernel + h) * width.kernel + w);
        }
      }
    }
  }
};

enum class Pooling : std::uint8_t { Max, Average, AverageWithPadding };

struct Pool : Sliding {
  Pooling pooling = Pooling::Max;
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Pool& args, Index item, const Team& /*team*/) {
  const WindowAt window(args, item, V);
  const bool is_max = args.pooling == Pooling::Max;
  Pack<float, V> total = repeated<V>(is_max ? -INFINITY : 0.0F);
  window.for_each_tap(args, [&](Index offset, Index /*tap*/) {
    update(total, load<T, V>(args.source, offset),
           [=](float a, float b) { return is_max ? larger(a, b) : a + b; });
  });
  float count = 1;
  for (const Taps& taps : window.taps)
    count *= static_cast<float>(args.pooling == Pooling::Average ? taps.last - taps.first : taps.padded);
  if (!is_max) update(total, [=](float sum) { return sum / count; });
  store<T, V>(total, args.result, item * V);
}

/// A convolution of each channel by itself. The weights are [taps, channels].
struct Depthwise : Sliding {
  const void* weights = nullptr;
  const void* bias = nullptr;
  Operation activation{};
};

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Depthwise& args, Index item, const Team& /*team*/) {
  const WindowAt window(args, item, V);
  Pack<float, V> sum{};
  const Pack<T, V> bias = args.bias != nullptr ? fetch<T, V>(args.bias, window.channel) : Pack<T, V>{};
  window.for_each_tap(args, [&](Index offset, Index tap) {
    const Pack<float, V> x = load<T, V>(args.source, offset);
    const Pack<float, V> w = load<T, V>(args.weights, tap * args.channels + window.channel);
    for (int v = 0; v < V; ++v) sum.at[v] += x.at[v] * w.at[v];
  });
  update(sum, widened(bias), Plus{});
  activate(args.activation, sum);
  store<T, V>(sum, args.result, item * V);
}

/// Filters the middle axis of [outer, size, inner]. With vectors, `inner` counts those.
struct Resample {
  /// Neighbouring inputs, and where their weights begin.
  struct Window {
    Index first;
    Index count;
    Index weights;
  };

  Grid grid{};
  Element type = Element::Float32;
  bool is_vectorized = false;
  const void* source = nullptr;
  void* result = nullptr;
  Index input_size = 0;
  Divisor output_size{};
  Divisor inner{};
  const Window* windows = nullptr;
  const float* weights = nullptr;
};

template <typename Body>
void with_types(const Resample& args, const Body& body) {
  with_float_types(args.type, args.is_vectorized, body);
}

template <typename T, int V, typename Team>
FERRULE_PORTABLE void compute(const Resample& args, Index item, const Team& /*team*/) {
  Index outer = item;
  const Index within = args.inner.split(outer);
  const Resample::Window window = args.windows[args.output_size.split(outer)];
  Pack<float, V> sum{};
  for (Index i = 0; i < window.count; ++i) {
    const Index offset = ((outer * args.input_size + window.first + i) * args.inner.value + within) * V;
    const float weight = args.weights[window.weights + i];
    update(sum, load<T, V>(args.source, offset), [=](float total, float x) { return total + weight * x; });
  }
  store<T, V>(sum, args.result, item * V);
}

}  // namespace ferrule::detail::cuda
