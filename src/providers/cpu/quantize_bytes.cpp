// Between float32 and bytes with one scale, which is how activations are quantized.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "ops/quantize.hpp"
#include "providers/cpu/quantize.hpp"

namespace ferrule::detail::cpu {
namespace {

void quantize(const KernelContext& context, const QuantizedKernels& simd, const ByteGrid& grid) {
  const auto* x = context.input(0).data<float>();
  auto* y = reinterpret_cast<std::uint8_t*>(context.output().bytes());
  context.threads().for_ranges(context.input(0).element_count(), 1, [&](int64_t begin, int64_t end) {
    simd.quantize(x + begin, grid, y + begin, end - begin);
  });
}

class ByteConversion final : public Kernel {
 public:
  explicit ByteConversion(const Microkernels& simd) : simd_(*simd.quantized) {}

  void run(const KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const bool quantizes = x.dtype() == DataType::Float32;
    const ByteGrid grid =
        byte_grid(quantizes ? context.output().dtype() : x.dtype(), *context.input(1).data<float>(),
                  context.has_input(2) ? &context.input(2) : nullptr);
    if (quantizes) return quantize(context, simd_, grid);
    context.threads().for_ranges(x.element_count(), 1, [&](int64_t begin, int64_t end) {
      simd_.dequantize(bytes_of(x) + begin, grid, context.output().data<float>() + begin, end - begin);
    });
  }

 private:
  const QuantizedKernels& simd_;
};

class DynamicQuantize final : public Kernel {
 public:
  explicit DynamicQuantize(const Microkernels& simd) : simd_(*simd.quantized) {}

  void prepare(KernelContext& context) const override {
    context.set_plan(context.reserve_scratch<Extent>(ceil_div(context.input(0).element_count(), kBlock)));
  }

  void run(const KernelContext& context) const override {
    const auto* x = context.input(0).data<float>();
    const int64_t total = context.input(0).element_count();
    const int64_t blocks = ceil_div(total, kBlock);
    auto* extents = context.scratch<Extent>(context.plan<std::size_t>());
    context.threads().for_ranges(blocks, kBlock, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        extents[i] = simd_.extent(x + i * kBlock, std::min(kBlock, total - i * kBlock));
    });
    Extent all;
    for (int64_t i = 0; i < blocks; ++i)
      all = {std::max(all.below, extents[i].below), std::max(all.above, extents[i].above)};

    ByteGrid grid;
    if (const float width = all.above + all.below; width != 0) grid.scale = width / grid.high;
    auto* zero = context.output(2).data<std::uint8_t>();
    simd_.quantize(&all.below, grid, zero, 1);
    grid.zero = *zero;
    *context.output(1).data<float>() = grid.scale;
    quantize(context, simd_, grid);
  }

 private:
  /// The elements that share an entry in the list of extents.
  static constexpr int64_t kBlock = 4096;

  const QuantizedKernels& simd_;
};

}  // namespace

ByteGrid byte_grid(DataType type, float scale, const Tensor* zero) {
  if (type == DataType::UInt8)
    return {scale, zero != nullptr ? static_cast<float>(*zero->data<std::uint8_t>()) : 0, 0, UINT8_MAX};
  return {scale, zero != nullptr ? static_cast<float>(*zero->data<std::int8_t>()) : 0, INT8_MIN, INT8_MAX};
}

bool is_byte_conversion(const Node& node) {
  const bool quantizes = node.is("QuantizeLinear");
  const DataType from = node.inputs[0]->type.dtype;
  const DataType to = node.outputs[0]->type.dtype;
  const DataType scale = node.inputs[1]->type.dtype;
  return has_one_scale(node) && (quantizes ? from : to) == DataType::Float32 &&
         is_byte(quantizes ? to : from) && scale == DataType::Float32 && division_type(node, scale) == scale;
}

std::unique_ptr<Kernel> make_byte_conversion(const Microkernels& simd) {
  return std::make_unique<ByteConversion>(simd);
}

std::unique_ptr<Kernel> make_dynamic_quantize(const Microkernels& simd) {
  return std::make_unique<DynamicQuantize>(simd);
}

}  // namespace ferrule::detail::cpu
