// Packing matrices of few bits, and their products with floats.
#pragma once

#include "providers/cpu/simd/nbits.hpp"

namespace ferrule::detail::cpu {

inline int64_t strip_count(const Microkernels& simd, const NBitsMatrix& b) {
  return ceil_div(b.columns, simd.nbits->strip_width);
}

/// The elements that `per_column` for each column take in strips.
inline int64_t size_in_strips(const Microkernels& simd, const NBitsMatrix& b, int64_t per_column) {
  return checked_mul(round_up(b.columns, simd.nbits->strip_width), per_column);
}

/// Writes one strip of `words` from [columns][column_words], which need not be aligned.
void pack_words(const Microkernels& simd, const NBitsMatrix& b, const void* source, int64_t strip,
                void* words);

/// Whether `Format::Half` would lose nothing.
bool fit_in_halves(const float* values, int64_t count);
int64_t format_size(BlockValues::Format format);

/// Writes one strip of `values` from [columns][blocks] floats. For `Format::Byte` the source has the matrix's
/// bits instead, and each column starts on a byte.
void pack_block_values(const Microkernels& simd, const NBitsMatrix& b, const void* source, int64_t strip,
                       BlockValues::Format format, void* values);

/// The floats that `multiply_dequantized` needs for its panel.
int64_t dequantizing_size(const Microkernels& simd);

/// Multiplies `product.a` on the micro-kernel for floats, turning one piece of `b` after the other into
/// `panel`.
void multiply_dequantized(const Microkernels& simd, const NBitsProduct& product, float* panel);

}  // namespace ferrule::detail::cpu
