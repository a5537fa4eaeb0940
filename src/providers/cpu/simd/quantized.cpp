#include "providers/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>

#include "providers/cpu/simd/byte_products-inl.hpp"
#include "providers/cpu/simd/depthwise-inl.hpp"
#include "providers/cpu/simd/gemm-inl.hpp"
#include "providers/cpu/simd/quantized.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {
namespace {

using std::uint8_t;

constexpr hn::Rebind<uint8_t, Tag> kNarrowTag;

HWY_INLINE IntVector as_ints(Vector bits) { return hn::BitCast(kIntTag, bits); }
HWY_INLINE Vector as_floats(IntVector bits) { return hn::BitCast(kTag, bits); }

template <typename Access>
HWY_INLINE IntVector load_ints(const std::int32_t* from, Access access) {
  return as_ints(access.load(reinterpret_cast<const float*>(from)));
}

HWY_INLINE IntVector load_bytes(const uint8_t* from, Whole /*access*/) {
  return hn::PromoteTo(kIntTag, hn::LoadU(kNarrowTag, from));
}

HWY_INLINE IntVector load_bytes(const uint8_t* from, Part part) {
#if HWY_TARGET == HWY_AVX3
  const auto mask = hn::FirstN(kNarrowTag, static_cast<std::size_t>(part.count));
  return hn::PromoteTo(kIntTag, hn::MaskedLoad(mask, kNarrowTag, from));
#else
  std::array<uint8_t, kLanes> bytes{};
  std::copy_n(from, std::min(part.count, kLanes), bytes.data());
  return load_bytes(bytes.data(), Whole{});
#endif
}

HWY_INLINE void store_low_bytes(IntVector values, uint8_t* to, Whole /*access*/) {
#if HWY_TARGET == HWY_AVX3
  // Highway takes several shuffles for this.
  hn::StoreU(hn::Vec128<uint8_t>{_mm512_maskz_cvtepi32_epi8(0xFFFF, values.raw)}, kNarrowTag, to);
#else
  hn::StoreU(hn::TruncateTo(kNarrowTag, hn::BitCast(hn::RebindToUnsigned<Tag>(), values)), kNarrowTag, to);
#endif
}

HWY_INLINE void store_low_bytes(IntVector values, uint8_t* to, Part part) {
  std::array<uint8_t, kLanes> bytes;
  store_low_bytes(values, bytes.data(), Whole{});
  std::copy_n(bytes.data(), std::min(part.count, kLanes), to);
}

/// Like `for_each_vector`, but the last vector overlaps the one before, since parts of bytes are slow.
template <typename Body>
HWY_INLINE void for_each_overlapping(int64_t count, const Body& body) {
  if (count > 0 && count < kLanes) return body(0, Part{count});
  for (int64_t index = 0; index < count; index += kLanes) body(std::min(index, count - kLanes), Whole{});
}

/// Rounds values that are given in steps of a grid.
class Rounder {
 public:
  explicit Rounder(const ByteGrid& grid)
      : low_(splat(grid.low - grid.zero)),
        high_(splat(grid.high - grid.zero)),
        zero_(hn::Set(kIntTag, static_cast<std::int32_t>(grid.zero))) {}

  HWY_INLINE Vector rounded(Vector steps) const { return hn::Sub(anchored(steps), splat(kAnchor)); }

  template <typename Access>
  HWY_INLINE void store(Vector steps, uint8_t* to, Access access) const {
    store_low_bytes(hn::Add(as_ints(anchored(steps)), zero_), to, access);
  }

 private:
  // With the operands in this order, NaN gives the lower bound.
  HWY_INLINE Vector anchored(Vector steps) const {
    return hn::Add(at_most(at_least(low_, steps), high_), splat(kAnchor));
  }

  Vector low_;
  Vector high_;
  IntVector zero_;
};

/// Reads bytes as steps from a grid's zero point.
class StepReader {
 public:
  explicit StepReader(const ByteGrid& grid)
      : flip_(splat(kAnchor + (grid.is_signed() ? float{kSignFlip} : 0.0F))),
        zero_(splat(kAnchor + grid.zero - grid.low)) {}

  template <typename Access>
  HWY_INLINE Vector load(const uint8_t* from, Access access) const {
    return hn::Sub(hn::Xor(as_floats(load_bytes(from, access)), flip_), zero_);
  }

 private:
  /// Both are added to the anchor.
  Vector flip_;
  Vector zero_;
};

struct ByteInputs : StepReader {
  using Element = uint8_t;
  const uint8_t* const* rows;
};

void depthwise_row(const DepthwiseRow& row, const uint8_t* const* inputs, const ByteGrid& grid) {
  convolve_depthwise(row, ByteInputs{StepReader(grid), inputs});
}

void quantize(const float* x, const ByteGrid& grid, uint8_t* y, int64_t count) {
  const Rounder rounder(grid);
  const Vector scale = splat(grid.scale);
  for_each_overlapping(count, [&](int64_t i, auto access) HWY_ATTR {
    rounder.store(hn::Div(access.load(x + i), scale), y + i, access);
  });
}

void dequantize(const uint8_t* x, const ByteGrid& grid, float* y, int64_t count) {
  const StepReader reader(grid);
  const Vector scale = splat(grid.scale);
  for_each_overlapping(count, [&](int64_t i, auto access) HWY_ATTR {
    access.store(hn::Mul(reader.load(x + i, access), scale), y + i);
  });
}

Extent extent(const float* x, int64_t count) {
  Vector low = zero();
  Vector high = zero();
  for_each_vector(count, [&](int64_t i, auto access) HWY_ATTR {
    const Vector values = access.load(x + i);
    low = at_most(low, values);
    high = at_least(high, values);
  });
  return {std::fabs(hn::GetLane(hn::MinOfLanes(kTag, low))), max_of_lanes(high)};
}

/// Calls `finish(sum, scale, bias, place, access)` for each vector of a block, with its place in the result.
template <typename Finish>
HWY_INLINE void for_each_corrected_sum(const Requantization& block, const Finish& finish) {
  for_each_overlapping(block.columns, [&](int64_t column, auto access) HWY_ATTR {
    const IntVector offset = load_ints(block.offsets + column, access);
    const IntVector factor = load_ints(block.row_factors + column, access);
    const Vector scale = access.load(block.scales + column);
    const Vector bias = access.load(block.biases + column);
    for (int64_t row = 0; row < block.rows; ++row) {
      IntVector sum = hn::Add(load_ints(block.sums + row * block.sum_stride + column, access), offset);
      if (block.row_sums != nullptr)
        sum = hn::Sub(sum, hn::Mul(factor, hn::Set(kIntTag, block.row_sums[row])));
      finish(sum, scale, bias, block.first + row * block.stride + column, access);
    }
  });
}

HWY_INLINE void requantize_to_floats(const Requantization& block) {
  auto* y = static_cast<float*>(block.y);
  const SplitEpilogue epilogue(block.epilogue);
  for_each_corrected_sum(block,
                         [&](IntVector sum, Vector scale, Vector bias, int64_t place, auto access) HWY_ATTR {
                           // Two roundings, as in the nodes that this stands for.
                           const Vector value = hn::Add(hn::Mul(hn::ConvertTo(kTag, sum), scale), bias);
                           access.store(epilogue.in_registers(value, place, access), y + place);
                         });
  epilogue.after_store(y, block.first, block.stride, block.rows, block.columns);
}

HWY_INLINE void requantize_to_bytes(const Requantization& block) {
  auto* y = static_cast<uint8_t*>(block.y);
  const Rounder rounder(block.grid);
  if (block.residual == nullptr) {
    return for_each_corrected_sum(
        block, [&](IntVector sum, Vector scale, Vector bias, int64_t place, auto access) HWY_ATTR {
          rounder.store(hn::MulAdd(hn::ConvertTo(kTag, sum), scale, bias), y + place, access);
        });
  }
  const Rounder inner(block.inner_grid);
  const StepReader reader(block.residual_grid);
  const Vector inner_step = splat(block.inner_grid.scale / block.grid.scale);
  const Vector residual_step = splat(block.residual_grid.scale / block.grid.scale);
  for_each_corrected_sum(
      block, [&](IntVector sum, Vector scale, Vector bias, int64_t place, auto access) HWY_ATTR {
        const Vector steps = inner.rounded(hn::MulAdd(hn::ConvertTo(kTag, sum), scale, bias));
        const Vector residual = hn::Mul(reader.load(block.residual + place, access), residual_step);
        rounder.store(hn::MulAdd(steps, inner_step, residual), y + place, access);
      });
}

void requantize(const Requantization& arguments) {
  // A copy stays in registers, while a store of bytes could change the original.
  const Requantization block = arguments;
  if (block.result == Requantization::Result::Bytes) return requantize_to_bytes(block);
  if (block.result == Requantization::Result::Floats) return requantize_to_floats(block);
  for_each_corrected_sum(
      block, [&](IntVector sum, Vector /*scale*/, Vector /*bias*/, int64_t place, auto access)
                 HWY_ATTR { access.store(as_floats(sum), static_cast<float*>(block.y) + place); });
}

/// The compiler vectorizes this.
template <typename Number>
void to_words(const uint8_t* HWY_RESTRICT x, int64_t count, uint8_t flip, float* words) {
  auto* HWY_RESTRICT numbers = reinterpret_cast<Number*>(words);
  for (int64_t i = 0; i < count; ++i) numbers[i] = static_cast<uint8_t>(x[i] ^ flip);
}

HWY_INLINE IntVector pair_products(IntVector a, IntVector b) {
#if HWY_TARGET == HWY_AVX3
  return IntVector{_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return IntVector{_mm256_madd_epi16(a.raw, b.raw)};
#else
  const auto first = [](IntVector pairs) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)); };
  return hn::Add(hn::Mul(first(a), first(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
}

HWY_INLINE void add_pairs(Vector& sum, Vector a, Vector b) {
#if (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) && HWY_COMPILER_GCC_ACTUAL
  // As in `add_product`, this keeps the sums in their registers.
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(pair_products(as_ints(a), as_ints(b)).raw));
#else
  sum = as_floats(hn::Add(as_ints(sum), pair_products(as_ints(a), as_ints(b))));
#endif
}

#if FERRULE_HAS_QUAD_PRODUCTS
HWY_INLINE void add_quads(Vector& sum, Vector a, Vector b) {
  IntVector ints = as_ints(sum);
  add_quad_products(ints, as_ints(a), as_ints(b));
  sum = as_floats(ints);
}
#endif

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_INLINE void add_small_quads(Vector& sum, Vector a, Vector b) {
  static constexpr auto kOnes = [] {
    std::array<std::int16_t, 2 * kLanes> ones{};
    ones.fill(1);
    return ones;
  }();
  // With the ones in memory, AVX2's tile fits in its registers.
  Vector products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
#if HWY_TARGET == HWY_AVX2
      : "v"(a.raw), "v"(b.raw), "m"(kOnes));
#else
      : "v"(a.raw), "v"(b.raw), "v"(hn::LoadU(hn::Repartition<std::int16_t, Tag>(), kOnes.data()).raw));
#endif
}
#endif

std::optional<WordProducts> quad_products() {
#if FERRULE_HAS_QUAD_PRODUCTS
  if (has_quad_products())
    return WordProducts{4, kLeftQuadsAreSigned, {}, to_words<uint8_t>, gemm_panel<add_quads, Whole>};
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return WordProducts{4, false, INT16_MAX / UINT8_MAX, to_words<uint8_t>, gemm_panel<add_small_quads, Whole>};
#else
  return std::nullopt;
#endif
}

}  // namespace

void add_quantized(Microkernels& table) {
  static const QuantizedKernels kKernels = {
      .quantize = quantize,
      .dequantize = dequantize,
      .extent = extent,
      .pairs = {2, false, {}, to_words<std::int16_t>, gemm_panel<add_pairs, Whole>},
      .quads = quad_products(),
      .depthwise_row = depthwise_row,
      .requantize = requantize};
  table.quantized = &kKernels;
}

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
