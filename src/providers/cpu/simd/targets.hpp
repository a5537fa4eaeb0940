// Chooses the instruction sets that this folder is compiled for. It comes before any Highway header.
#pragma once

#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#elif !defined(HWY_COMPILE_ONLY_STATIC)
// The baseline is all that is used elsewhere; on AArch64 that is NEON.
#define HWY_COMPILE_ONLY_STATIC
// Highway 1.0 would still mark its functions "+crypto", and then std::array could not construct its vectors.
#include <hwy/detect_targets.h>
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#endif

/// For a loop over an array of vectors, which stays in registers only if the loop is unrolled completely.
#define FERRULE_UNROLL _Pragma("GCC unroll 32")
