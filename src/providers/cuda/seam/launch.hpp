// The arguments of each of our kernels. All pointers are into the device's memory, unless one says otherwise.
#pragma once

#include <variant>

#include "providers/cuda/seam/elementwise.hpp"
#include "providers/cuda/seam/image.hpp"
#include "providers/cuda/seam/movement.hpp"
#include "providers/cuda/seam/rows.hpp"

namespace ferrule::detail::cuda {

/// softmax(scale * Q * K' + mask) * V on the tensor cores, which round float32 to TF32. The rows of Q, K, V
/// and the result are contiguous, `depth` long and aligned to 16 bytes.
struct Attention {
  enum Operand : std::uint8_t { Q, K, V, Mask, Result, Count };

  Element type = Element::Float32;
  Index batches = 0;
  Index queries = 0;
  /// At least one.
  Index keys = 0;
  /// 32, 64 or 128.
  Index depth = 0;
  /// The mask may be null.
  const void* operands[Result]{};
  void* result = nullptr;
  Walk<Count> batch{};
  Index row_strides[Count]{};
  Index mask_key_stride = 0;
  float scale = 1;
  bool zeroes_nan_rows = false;
};

using Launch = std::variant<Elementwise, Ramp, Copy, TiledCopy, Pad, Gather, Normalize, Softmax, Reduce, Pool,
                            Depthwise, Resample>;

}  // namespace ferrule::detail::cuda
