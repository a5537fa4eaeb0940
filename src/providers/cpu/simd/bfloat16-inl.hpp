// Pairs of bfloat16, each in the place of one float with the first in its lower half, and the instructions
// for them that Highway lacks.
#if defined(FERRULE_SIMD_BFLOAT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_BFLOAT16_INL
#undef FERRULE_SIMD_BFLOAT16_INL
#else
#define FERRULE_SIMD_BFLOAT16_INL
#endif

#include "providers/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToUnsigned<Tag> kBitsTag;

HWY_INLINE Vector first_of_pairs(Vector pairs) {
  return hn::BitCast(kTag, hn::ShiftLeft<16>(hn::BitCast(kBitsTag, pairs)));
}

HWY_INLINE Vector second_of_pairs(Vector pairs) {
  return hn::And(pairs, hn::BitCast(kTag, hn::Set(kBitsTag, 0xFFFF0000U)));
}

#if HWY_TARGET == HWY_AVX3
// These are in assembly so that the code around them needs no target of its own.

inline bool has_pair_products() { return __builtin_cpu_supports("avx512bf16"); }

/// AMD's cores do twice as many products this way as in float32. Intel's do half as many.
inline bool has_fast_pair_products() { return __builtin_cpu_is("amd"); }

HWY_INLINE void add_pair_products(Vector& sum, Vector a, Vector b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
}

inline void round_to_pairs(const float* x, int64_t count, float* pairs) {
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const int64_t left = std::min(count - i, 2 * kLanes);
    const Vector low = Part{std::min(left, kLanes)}.load(x + i);
    const Vector high = left > kLanes ? Part{left - kLanes}.load(x + i + kLanes) : zero();
    Vector rounded;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded.raw) : "v"(low.raw), "v"(high.raw));
    Part{(left + 1) / 2}.store(rounded, pairs + i / 2);
  }
}
#endif

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
