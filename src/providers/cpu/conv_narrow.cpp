// Convolutions whose products would fill only a part of each vector, restated as wider direct ones.
#include <algorithm>
#include <vector>

#include "providers/cpu/conv_method.hpp"
#include "providers/cpu/gemm.hpp"

namespace ferrule::detail::cpu {
namespace {

// With fewer input channels, adding up the taps costs more than the saved products.
constexpr int64_t kMinChannels = 16;
// Bounds the image of the taps' sums, which is held whole.
constexpr int64_t kMaxTapColumns = 64;

/// Several groups as one, with zeros for the weights between them.
class MergedGroups final : public ConvMethod {
 public:
  MergedGroups(const Microkernels& simd, const Shape& weights, ConvParams params, int64_t merged)
      : shape_(weights), merged_(merged), group_columns_(weights[0] / params.groups) {
    Shape wide = weights;
    wide[1] *= merged;
    params.groups /= merged;
    direct_ = make_direct_conv(simd, wide, params);
  }

  std::string name() const override { return "merged_groups"; }
  int64_t packed_weight_size() const override { return direct_->packed_weight_size(); }

  void pack_weights(const float* weights, float* packed) const override {
    const int64_t size = shape_.element_count(1, shape_.rank());
    std::vector<float> wide(static_cast<std::size_t>(shape_.element_count() * merged_));
    for (int64_t column = 0; column < shape_[0]; ++column)
      std::copy_n(weights + column * size, size,
                  wide.data() + (column * merged_ + column / group_columns_ % merged_) * size);
    direct_->pack_weights(wide.data(), packed);
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    return direct_->plan(context, geometry);
  }

 private:
  Shape shape_;
  int64_t merged_;
  int64_t group_columns_;
  std::unique_ptr<ConvMethod> direct_;
};

/// For the last layer of a network that makes an image or a sound. Each tap along the width gets columns of
/// its own in a convolution one pixel wide, and these are then shifted and added up.
class TapsAsColumns final : public ConvMethod {
 public:
  TapsAsColumns(const Microkernels& simd, const Shape& weights, const ConvParams& params)
      : simd_(simd), shape_(weights) {
    Shape thin = weights;
    thin[0] *= std::exchange(thin[thin.rank() - 1], 1);
    direct_ = make_direct_conv(simd, thin, params);
  }

  std::string name() const override { return "taps_as_columns"; }
  int64_t packed_weight_size() const override { return direct_->packed_weight_size(); }

  void pack_weights(const float* weights, float* packed) const override {
    const int64_t rest = shape_.element_count() / shape_.back();
    std::vector<float> taps_first(static_cast<std::size_t>(shape_.element_count()));
    simd_.transpose(weights, shape_.back(), taps_first.data(), rest, rest, shape_.back());
    direct_->pack_weights(taps_first.data(), packed);
  }

  ConvRunner plan(KernelContext& context, const ImageGeometry& geometry) const override {
    const ImageAxis width = geometry.width();
    ImageGeometry thin = geometry;
    thin.axes.back() = {{}, width.input, width.input};
    thin.output_channels *= width.kernel;
    const int64_t rows = geometry.output_rows();
    const std::size_t place =
        context.reserve_scratch<float>(checked_mul(rows * width.input, thin.output_channels));
    // An input of no width has no products, and its padding still gives the bias.
    const ConvRunner multiply = width.input > 0 ? direct_->plan(context, thin) : nullptr;
    return [=, this](const KernelContext& run, const ConvOperands& operands) {
      auto* taps = run.scratch<float>(place);
      if (multiply) multiply(run, {operands.x, operands.packed_weights, taps, {}});
      run.threads().for_ranges(rows * width.output, thin.output_channels, [&](int64_t begin, int64_t end) {
        add_taps(width, taps, operands, begin, end);
      });
    };
  }

 private:
  void add_taps(const ImageAxis& width, const float* taps, const ConvOperands& operands, int64_t begin,
                int64_t end) const {
    const int64_t columns = shape_[0];
    const Epilogue& epilogue = operands.epilogue;
    for (int64_t pixel = begin, row = begin / width.output, place = begin % width.output; pixel < end;
         ++pixel) {
      for (int64_t column = 0; column < columns; ++column) {
        float sum = epilogue.bias != nullptr ? epilogue.bias[column] : 0;
        for (int64_t tap = 0; tap < width.kernel; ++tap) {
          const int64_t source = width.source(place, tap);
          if (width.contains(source))
            sum += taps[((row * width.input + source) * width.kernel + tap) * columns + column];
        }
        operands.y[pixel * columns + column] = sum;
      }
      if (++place == width.output) {
        place = 0;
        ++row;
      }
    }
    float* y = operands.y + begin * columns;
    const int64_t count = (end - begin) * columns;
    if (epilogue.residual_last) simd_.unary(epilogue.activation, y, y, count);
    if (epilogue.residual != nullptr)
      simd_.binary(BinaryOp::Add, y, 1, epilogue.residual + begin * columns, 1, y, count);
    if (!epilogue.residual_last) simd_.unary(epilogue.activation, y, y, count);
  }

  const Microkernels& simd_;
  Shape shape_;
  std::unique_ptr<ConvMethod> direct_;
};

}  // namespace

std::unique_ptr<ConvMethod> make_narrow_conv(const Microkernels& simd, const Shape& weights,
                                             const ConvParams& params) {
  if (weights.element_count() == 0) return nullptr;
  const int64_t fitting = simd.lanes / (weights[0] / params.groups);
  for (int64_t merged = fitting; merged > 1; --merged) {
    if (params.groups % merged == 0) return std::make_unique<MergedGroups>(simd, weights, params, merged);
  }
  const WindowAxis& width = params.window.axes.back();
  if (fitting < 2 || params.groups > 1 || width.kernel == 1 || width.stride > 1 ||
      weights[1] < kMinChannels || weights[0] * width.kernel > kMaxTapColumns) {
    return nullptr;
  }
  return std::make_unique<TapsAsColumns>(simd, weights, params);
}

}  // namespace ferrule::detail::cpu
