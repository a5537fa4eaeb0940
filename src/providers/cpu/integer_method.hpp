// The ways to compute the sums of an integer layer. A product with a matrix is a pointwise convolution.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "providers/cpu/image.hpp"
#include "providers/cpu/simd/quantized.hpp"

namespace ferrule::detail::cpu {

/// A layer's weights as int8, whatever their type.
struct IntegerWeights {
  const std::uint8_t* data;
  std::uint8_t flip;
  int64_t groups;
  /// Output channels in all, and input channels in a group.
  int64_t columns;
  int64_t channels;
  int64_t taps;
  int64_t column_stride;
  int64_t channel_stride;
  /// For each column.
  std::vector<std::int32_t> zeros{};

  std::int8_t at(int64_t column, int64_t channel, int64_t tap) const {
    return static_cast<std::int8_t>(data[column * column_stride + channel * channel_stride + tap] ^ flip);
  }
};

struct IntegerOperands {
  const std::uint8_t* x;
  /// Its scale is 1.
  ByteGrid grid;
  /// Those of `result`. They hold the integer bias, and the method adds what its sums lack.
  std::int32_t* offsets;
  /// For the whole result, without the sums.
  Requantization result;
};

/// A method, planned for one geometry.
using IntegerRunner = std::function<void(const KernelContext&, const IntegerOperands&)>;

/// Holds packed weights.
class IntegerMethod {
 public:
  virtual ~IntegerMethod() = default;

  /// For `prepare`. The runner refers to the method.
  virtual IntegerRunner plan(KernelContext& context, const ImageGeometry& geometry) const = 0;
};

/// Any layer, as a matrix product.
std::unique_ptr<IntegerMethod> make_integer_gemm(KernelSetup& setup, const Microkernels& simd,
                                                 const IntegerWeights& weights);

/// Null unless the convolution is depthwise, with a small window in at most two axes.
std::unique_ptr<IntegerMethod> make_integer_depthwise(KernelSetup& setup, const Microkernels& simd,
                                                      const IntegerWeights& weights);

/// Arithmetic as the vector code does it.
inline std::int32_t wrapped(int64_t value) { return static_cast<std::int32_t>(value); }

}  // namespace ferrule::detail::cpu
