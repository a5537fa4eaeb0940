// Fourier transforms, and the windows and filters that go with them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The inputs of DFT and of STFT.
inline constexpr std::size_t kDftLengthInput = 1;
inline constexpr std::size_t kDftAxisInput = 2;
inline constexpr std::size_t kFrameStepInput = 1;
inline constexpr std::size_t kFrameWindowInput = 2;
inline constexpr std::size_t kFrameLengthInput = 3;

struct DftParams {
  bool inverse = false;
  /// The spectrum holds only the first `length / 2 + 1` bins, and the signal is real.
  bool onesided = false;
};

DftParams dft_params(const Node& node);

/// The axis of a DFT, counted from the front. `input` is null if it is omitted.
std::size_t dft_axis(const Node& node, const Tensor* input, std::size_t rank);

/// w[n] = a[0] - a[1] cos(2 pi n / D) + a[2] cos(4 pi n / D), where D is the size, or one less if the window
/// is not periodic.
struct CosineWindow {
  std::array<double, 3> a{};
  bool is_periodic = true;
};

CosineWindow cosine_window(const Node& node);

}  // namespace ferrule::detail
