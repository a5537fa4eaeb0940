// What all micro-kernels share. Like them, it is included once for each instruction set.
#if defined(FERRULE_SIMD_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_VECTOR_INL
#undef FERRULE_SIMD_VECTOR_INL
#else
#define FERRULE_SIMD_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "providers/cpu/simd/arguments.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kTag));
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Each file's entries in the table.
void add_attention(Microkernels& table);
void add_depthwise(Microkernels& table);
void add_elementwise(Microkernels& table);
void add_gemm(Microkernels& table);
void add_normalization(Microkernels& table);
void add_quantized(Microkernels& table);
void add_transpose(Microkernels& table);
void add_winograd(Microkernels& table);
/// For AVX-512. Null if the processor has no matrix unit.
const TileKernels* tile_kernels();

HWY_INLINE Vector splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Vector zero() { return hn::Zero(kTag); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kTag, from); }
HWY_INLINE void store(Vector vector, float* to) { hn::StoreU(vector, kTag, to); }
HWY_INLINE float sum_of_lanes(Vector vector) { return hn::GetLane(hn::SumOfLanes(kTag, vector)); }
HWY_INLINE float max_of_lanes(Vector vector) { return hn::GetLane(hn::MaxOfLanes(kTag, vector)); }

/// sum += a * b, for an inner loop whose sums nearly fill the registers.
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) && HWY_COMPILER_GCC_ACTUAL
  // Given the choice, GCC overwrites a factor instead, and then spills one of the sums. On AVX2 that costs a
  // tenth.
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Access to a whole vector.
struct Whole {
  static HWY_INLINE Vector load(const float* from) { return hn::LoadU(kTag, from); }
  static HWY_INLINE void store(Vector vector, float* to) { hn::StoreU(vector, kTag, to); }
  static HWY_INLINE Vector valid_or(Vector vector, Vector /*filler*/) { return vector; }
};

/// Access to the first `count` lanes. The others load as zero.
struct Part {
  int64_t count;

  HWY_INLINE auto mask() const { return hn::FirstN(kTag, static_cast<std::size_t>(count)); }
  HWY_INLINE Vector valid_or(Vector vector, Vector filler) const {
    return hn::IfThenElse(mask(), vector, filler);
  }
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_INLINE Vector load(const float* from) const {
    std::array<float, kLanes> lanes{};
    for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane];
    return hn::LoadU(kTag, lanes.data());
  }
  HWY_INLINE void store(Vector vector, float* to) const {
    std::array<float, kLanes> lanes;
    hn::StoreU(vector, kTag, lanes.data());
    for (int64_t lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
  }
#else
  HWY_INLINE Vector load(const float* from) const { return hn::MaskedLoad(mask(), kTag, from); }
  HWY_INLINE void store(Vector vector, float* to) const { hn::BlendedStore(vector, mask(), kTag, to); }
#endif
};

/// Calls `body(index, access)` for each vector of a range, so that its end is computed like the rest.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, Whole{});
  if (kLanes > 1 && index < count) body(index, Part{count - index});
}

// x86 gives the second operand when either is NaN. Other targets may give the number.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
/// max(x, bound), and NaN if `x` is.
HWY_INLINE Vector at_least(Vector x, Vector bound) { return hn::Max(bound, x); }
HWY_INLINE Vector at_most(Vector x, Vector bound) { return hn::Min(bound, x); }
#else
HWY_INLINE Vector at_least(Vector x, Vector bound) { return hn::IfThenElse(hn::Lt(x, bound), bound, x); }
HWY_INLINE Vector at_most(Vector x, Vector bound) { return hn::IfThenElse(hn::Gt(x, bound), bound, x); }
#endif

/// Applies an activation, and then a residual that comes last, to `rows` by `columns` stored elements.
void finish_stored(const UnaryFunction& activation, const float* residual, float* y, int64_t stride,
                   int64_t rows, int64_t columns);

/// An epilogue in two parts. The residual and a clamp are applied in registers. Other activations would be
/// copied into every kernel that way, so they follow in one shared function while the result is in the cache.
struct SplitEpilogue {
  explicit SplitEpilogue(const Epilogue& whole) : activation(whole.activation) {
    (whole.residual_last ? late_residual : residual) = whole.residual;
    if (activation.op != UnaryOp::Clamp) return;
    low = activation.alpha;
    high = activation.beta;
    activation = {};
  }

  /// `offset` is the sum's place in the result.
  template <typename Access>
  HWY_INLINE Vector in_registers(Vector sum, int64_t offset, Access access) const {
    if (residual != nullptr) sum = hn::Add(sum, access.load(residual + offset));
    return clamped(sum);
  }
  HWY_INLINE Vector clamped(Vector sum) const { return at_most(at_least(sum, splat(low)), splat(high)); }

  HWY_INLINE void after_store(float* y, int64_t offset, int64_t stride, int64_t rows, int64_t columns) const {
    if (activation.op == UnaryOp::Identity && late_residual == nullptr) return;
    finish_stored(activation, late_residual != nullptr ? late_residual + offset : nullptr, y + offset, stride,
                  rows, columns);
  }

  const float* residual = nullptr;
  float low = -kInfinity;
  float high = kInfinity;
  UnaryFunction activation;
  const float* late_residual = nullptr;
};

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
