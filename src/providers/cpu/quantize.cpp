// QuantizeLinear and DequantizeLinear in general. Each takes a chunk at a time through a few short loops, so
// that the many pairs of types need no code of their own.
#include "providers/cpu/quantize.hpp"

#include <algorithm>
#include <limits>

#include "base/arithmetic.hpp"
#include "ir/shape_context.hpp"
#include "ops/quantize.hpp"
#include "providers/cpu/cast_numbers.hpp"
#include "providers/cpu/kernels.hpp"
#include "providers/cpu/type_dispatch.hpp"

namespace ferrule::detail::cpu {
namespace {

/// Which scale and zero point serve each element.
class ScaleLayout {
 public:
  /// Consecutive elements that share one scale, or that have consecutive ones.
  struct Run {
    std::int64_t length;
    std::int64_t scale;
    bool is_shared;
  };

  ScaleLayout(const QuantizeParams& params, const Shape& shape, std::int64_t scales) {
    if (scales == 1) return;
    const std::size_t axis = ShapeContext::axis(params.axis, shape.rank());
    length_ = shape[axis];
    inner_ = elements_after(shape, axis);
    block_size_ = params.block_size;
    blocks_ = block_size_ > 0 ? ceil_div(length_, block_size_) : 0;
  }

  Run run_from(std::int64_t element) const {
    const std::int64_t row = element / inner_;
    const std::int64_t column = element % inner_;
    const std::int64_t along = row % length_;
    if (block_size_ == 0) return {inner_ > 1 ? inner_ - column : length_ - along, along, inner_ > 1};
    const std::int64_t block = row / length_ * blocks_ + along / block_size_;
    if (inner_ > 1) return {inner_ - column, block * inner_ + column, false};
    return {std::min(block_size_ - along % block_size_, length_ - along), block, true};
  }

 private:
  // The tensor is [any, length, inner]. These defaults put all of it in one run.
  std::int64_t length_ = 1;
  std::int64_t inner_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t block_size_ = 0;
  std::int64_t blocks_ = 0;
};

struct LinearPlan {
  ScaleLayout layout;
  // Places in scratch, for copies in the type of the arithmetic.
  std::size_t scales;
  std::size_t zeros;
};

template <typename T>
void prepare_linear(KernelContext& context) {
  const std::int64_t count = context.input(1).element_count();
  context.set_plan(LinearPlan{{quantize_params(context.node()), context.input(0).shape(), count},
                              context.reserve_scratch<T>(count),
                              context.reserve_scratch<T>(count)});
}

/// A node's scales and zero points for one run.
template <typename T>
struct Scales {
  const ScaleLayout& layout;
  T* scales;
  T* zeros;

  Scales(const KernelContext& context, T absent_zero)
      : layout(context.plan<LinearPlan>().layout),
        scales(context.scratch<T>(context.plan<LinearPlan>().scales)),
        zeros(context.scratch<T>(context.plan<LinearPlan>().zeros)) {
    const std::int64_t count = context.input(1).element_count();
    const auto load = [&](const Tensor& input, T* values) {
      NumberCast(input.dtype(), kDataType<T>).run(context.threads(), input.bytes(), values, count);
    };
    load(context.input(1), scales);
    if (context.has_input(2)) {
      load(context.input(2), zeros);
    } else {
      std::fill_n(zeros, count, absent_zero);
    }
  }

  /// Sets `y[i] = formula(x[i], scale, zero)` for a chunk that begins at the element `first`.
  template <typename Y, typename Formula>
  void apply(std::int64_t first, std::int64_t count, const T* x, Y* y, const Formula formula) const {
    for (std::int64_t done = 0; done < count;) {
      const ScaleLayout::Run run = layout.run_from(first + done);
      const std::int64_t end = done + std::min(run.length, count - done);
      if (run.is_shared) {
        const T scale = scales[run.scale];
        const T zero = zeros[run.scale];
        for (std::int64_t i = done; i < end; ++i) y[i] = formula(x[i], scale, zero);
      } else {
        const std::int64_t shift = run.scale - done;
        for (std::int64_t i = done; i < end; ++i) y[i] = formula(x[i], scales[shift + i], zeros[shift + i]);
      }
      done = end;
    }
  }
};

/// The values of an integer type of at most 16 bits.
template <typename T>
struct IntegerRange {
  T low = 0;
  T high;

  explicit IntegerRange(DataType type) {
    using enum DataType;
    const auto count = static_cast<T>(1U << bit_width(type));
    if (type == Int2 || type == Int4 || type == Int8 || type == Int16) low = -count / 2;
    high = low + count - 1;
  }

  /// Rounds to nearest even, adds the zero point and saturates. NaN gives the lowest value.
  std::int32_t quantize(T quotient, T zero) const {
    // Numbers near this one lie 1 apart, so adding it does the rounding.
    constexpr T kAnchor = T{1.5} / std::numeric_limits<T>::epsilon();
    const T bounded = std::min(high - zero, std::max(low - zero, quotient));
    return static_cast<std::int32_t>((bounded + kAnchor) - kAnchor + zero);
  }
};

/// Rounds to the nearest values of a type, if that is a 16-bit float. float32 is wide enough that a quotient
/// rounded to it and then again is the same as if it had been rounded once.
void round_to(DataType type, void* floats, std::int64_t count) {
  if (bit_width(type) != 16) return;
  Chunk<std::uint16_t> halves;
  for (std::int64_t first = 0; first < count; first += kChunkSize) {
    float* values = static_cast<float*>(floats) + first;
    const std::int64_t length = std::min(kChunkSize, count - first);
    converter(DataType::Float32, type)(values, halves.data(), length);
    converter(type, DataType::Float32)(halves.data(), values, length);
  }
}

template <typename T>
class QuantizeKernel final : public Kernel {
 public:
  QuantizeKernel(const Node& node, DataType precision)
      : precision_(precision),
        load_(node.input(0)->type.dtype, kDataType<T>),
        store_(is_integer(node.output()->type.dtype) ? DataType::Int32 : kDataType<T>,
               node.output()->type.dtype, float8_rounding(node)) {}

  void prepare(KernelContext& context) const override { prepare_linear<T>(context); }

  void run(const KernelContext& context) const override {
    const Tensor& x = context.input(0);
    Tensor& y = context.output();
    // Adding a negative zero keeps the sign of either zero.
    const Scales<T> scales(context, -T{0});
    round_to(precision_, scales.scales, context.input(1).element_count());
    for_each_chunk(context.threads(), x.element_count(), [&](std::int64_t first, std::int64_t count) {
      Chunk<T> chunk;
      T* values = chunk.data();
      load_(element_address(x, first), values, count);
      round_to(precision_, values, count);
      scales.apply(first, count, values, values, [](T value, T scale, T) { return value / scale; });
      round_to(precision_, values, count);
      if (!is_integer(y.dtype())) {
        scales.apply(first, count, values, values, [](T value, T, T zero) { return value + zero; });
        return store_(values, element_address(y, first), count);
      }
      Chunk<std::int32_t> integers;
      scales.apply(
          first, count, values, integers.data(),
          [range = IntegerRange<T>(y.dtype())](T value, T, T zero) { return range.quantize(value, zero); });
      store_(integers.data(), element_address(y, first), count);
    });
  }

 private:
  DataType precision_;
  NumberCast load_;
  NumberCast store_;
};

std::unique_ptr<Kernel> make_quantize(KernelSetup& setup) {
  const DataType precision = division_type(setup.node(), setup.dtype(1));
  if (precision == DataType::Float64)
    return std::make_unique<QuantizeKernel<double>>(setup.node(), precision);
  return std::make_unique<QuantizeKernel<float>>(setup.node(), precision);
}

// A 16-bit result is computed in float32 too, since float16 cannot hold every difference of two uint16.
void run_dequantize(const KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& y = context.output();
  const Scales<float> scales(context, 0);
  const NumberCast load(x.dtype(), DataType::Float32);
  const NumberCast store(DataType::Float32, y.dtype());
  for_each_chunk(context.threads(), x.element_count(), [&](std::int64_t first, std::int64_t count) {
    Chunk<float> chunk;
    float* values = y.dtype() == DataType::Float32 ? y.data<float>() + first : chunk.data();
    load(element_address(x, first), values, count);
    scales.apply(first, count, values, values,
                 [](float value, float scale, float zero) { return (value - zero) * scale; });
    store(values, element_address(y, first), count);
  });
}

}  // namespace

void add_quantize_kernels(KernelRegistry& registry, const Microkernels& simd) {
  const auto add = [&](std::string_view type, const KernelFactory& make_general) {
    registry.add(type, 10, [&simd, make_general](KernelSetup& setup) {
      return is_byte_conversion(setup.node()) ? make_byte_conversion(simd) : make_general(setup);
    });
  };
  add("QuantizeLinear", make_quantize);
  add("DequantizeLinear", plain_kernel(run_dequantize, prepare_linear<float>));
  registry.add("DynamicQuantizeLinear", 11,
               [&simd](KernelSetup& /*setup*/) { return make_dynamic_quantize(simd); });
  add_packing_kernels(registry);
  add_block_format_kernels(registry);
}

}  // namespace ferrule::detail::cpu
