// The dot products of bytes that Highway lacks. A quad is four bytes in the place of one int32.
#if defined(FERRULE_SIMD_BYTE_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_BYTE_PRODUCTS_INL
#undef FERRULE_SIMD_BYTE_PRODUCTS_INL
#else
#define FERRULE_SIMD_BYTE_PRODUCTS_INL
#endif

#include "providers/cpu/simd/vector-inl.hpp"

#if HWY_ARCH_ARM_A64 && defined(__linux__)
#include <sys/auxv.h>
#endif

#undef FERRULE_HAS_QUAD_PRODUCTS
/// Whether a processor of this target may have them. `has_quad_products` says whether this one does.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_ARCH_ARM_A64 && defined(__linux__))
#define FERRULE_HAS_QUAD_PRODUCTS 1
#else
#define FERRULE_HAS_QUAD_PRODUCTS 0
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::detail::cpu::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<Tag>;
using IntVector = hn::Vec<IntTag>;
inline constexpr IntTag kIntTag;

/// The right factor of `add_quad_products` is always signed.
inline constexpr bool kLeftQuadsAreSigned = HWY_ARCH_ARM_A64;

/// The four bytes at `quad`, in every lane.
HWY_INLINE IntVector splat_quad(const void* quad) {
  std::int32_t bytes = 0;
  std::memcpy(&bytes, quad, sizeof(bytes));
  return hn::Set(kIntTag, bytes);
}

// These are in assembly so that the code around them needs no target of its own.
#if HWY_TARGET == HWY_AVX3
inline bool has_quad_products() { return __builtin_cpu_supports("avx512vnni"); }

HWY_INLINE void add_quad_products(IntVector& sum, IntVector left, IntVector right) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
}
#elif HWY_TARGET == HWY_AVX2
inline bool has_quad_products() { return __builtin_cpu_supports("avxvnni"); }

HWY_INLINE void add_quad_products(IntVector& sum, IntVector left, IntVector right) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
}
#elif FERRULE_HAS_QUAD_PRODUCTS
inline bool has_quad_products() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

HWY_INLINE void add_quad_products(IntVector& sum, IntVector left, IntVector right) {
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(left.raw), "w"(right.raw));
}
#endif

// For x86 without those. A lane of shorts holds two sums of 16 bits.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// The products of unsigned and signed bytes as shorts. They saturate, so the caller must keep them small.
HWY_INLINE IntVector short_products(IntVector left, IntVector right) {
  asm("vpmaddubsw %2, %1, %0" : "=v"(left.raw) : "v"(left.raw), "v"(right.raw));
  return left;
}

HWY_INLINE void add_short_products(IntVector& shorts, IntVector left, IntVector right) {
  // Given the choice, GCC computes all the products of a loop first, and spills them.
  asm("vpaddw %1, %0, %0" : "+v"(shorts.raw) : "v"(short_products(left, right).raw));
}

HWY_INLINE IntVector sum_of_shorts(IntVector shorts) {
  asm("vpmaddwd %2, %1, %0" : "=v"(shorts.raw) : "v"(shorts.raw), "v"(hn::Set(kIntTag, 0x00010001).raw));
  return shorts;
}

/// For two signed factors, of which `right` holds no -128. With the signs moved over, nothing saturates.
HWY_INLINE void add_signed_quad_products(IntVector& sum, IntVector left, IntVector right) {
#if HWY_TARGET == HWY_AVX3
  const IntVector magnitudes{_mm512_abs_epi8(left.raw)};
  right.raw =
      _mm512_mask_sub_epi8(right.raw, _mm512_movepi8_mask(left.raw), _mm512_setzero_si512(), right.raw);
#else
  const IntVector magnitudes{_mm256_abs_epi8(left.raw)};
  right.raw = _mm256_sign_epi8(right.raw, left.raw);
#endif
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(sum_of_shorts(short_products(magnitudes, right)).raw));
}
#endif

}  // namespace ferrule::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
