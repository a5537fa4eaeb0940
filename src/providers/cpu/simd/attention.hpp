#pragma once

#include "base/function_ref.hpp"
#include "providers/cpu/simd/microkernels.hpp"

namespace ferrule::detail::cpu {

/// The two products of attention for a few queries and one block of keys, which are read where they lie.
struct InPlaceAttention {
  /// [rows][depth].
  const float* q = nullptr;
  int64_t rows = 0;
  int64_t depth = 0;
  /// `keys` rows of `depth` floats, and as many of `width`. There is at least one.
  const float* k = nullptr;
  int64_t k_stride = 0;
  const float* v = nullptr;
  int64_t v_stride = 0;
  int64_t keys = 0;
  int64_t width = 0;
  /// Each row has room up to a whole number of vectors.
  float* scores = nullptr;
  int64_t score_stride = 0;
  /// Called between the products, to turn the scores into weights.
  FunctionRef<void()> weigh;
  /// [rows][result_width], a whole number of vectors.
  float* results = nullptr;
  int64_t result_width = 0;
};

}  // namespace ferrule::detail::cpu
