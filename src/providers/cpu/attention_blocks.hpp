// Attention in blocks of keys, whose scores never leave the cache. Queries, values and results are read and
// written where they lie. Keys that are hidden from all the queries at hand are skipped.
#pragma once

#include <optional>

#include "base/function_ref.hpp"
#include "providers/cpu/simd/microkernels.hpp"
#include "runtime/kernel.hpp"

namespace ferrule::detail::cpu {

/// One row for each query of each head of a group.
template <typename T>
struct HeadRows {
  T* data = nullptr;
  int64_t head_stride = 0;
  int64_t row_stride = 0;

  T* at(int64_t head, int64_t row) const { return data + head * head_stride + row * row_stride; }
};

/// The heads that share their keys and values.
struct HeadGroup {
  HeadRows<const float> q;
  const float* k = nullptr;
  const float* v = nullptr;
  int64_t keys = 0;
  /// Added to the scores; its data may be null.
  HeadRows<const float> mask;
  HeadRows<float> y;
  /// The place of the first query among the keys.
  int64_t position = 0;
  /// For each head, the score of a further key whose value is zero; or null.
  const float* sinks = nullptr;
};

/// What all groups have in common.
struct AttentionSizes {
  int64_t groups = 0;
  /// In each group.
  int64_t heads = 1;
  int64_t queries = 0;
  int64_t max_keys = 0;
  /// The length of a query or a key, and that of a value.
  int64_t depth = 0;
  int64_t width = 0;
  /// Between the elements of a key, between keys, and between values.
  int64_t k_step = 1;
  int64_t k_stride = 0;
  int64_t v_stride = 0;
  /// Between the elements of a row of the mask: 1 or 0.
  int64_t mask_step = 1;
};

/// How scores become weights.
struct Weighting {
  float scale = 1;
  /// If it is positive, a scaled score `s` becomes `softcap * tanh(s / softcap)`.
  float softcap = 0;
  /// A query sees no key after its own place, and with a window, only that many up to it.
  bool is_causal = false;
  std::optional<int64_t> window{};
  /// A query that sees no key gives zeros and not NaN. So does, with the second, one with a NaN score.
  bool zero_blind_rows = false;
  bool zero_nan_rows = false;
};

/// A part of a kernel's plan. Many queries take the keys packed, block after block with a running softmax. A
/// few, as in a decoding step, read them in place, and each block is a task of its own.
class BlockAttention {
 public:
  using Groups = FunctionRef<HeadGroup(int64_t)>;

  /// For `prepare`.
  BlockAttention(KernelContext& context, const Microkernels& simd, const AttentionSizes& sizes,
                 const Weighting& weighting);

  /// No group has more than `keys`, which is at most `max_keys`.
  void run(const KernelContext& context, int64_t keys, Groups group_at) const;

 private:
  struct Tile;
  struct Sums;
  struct Packed;

  void run_packed(const KernelContext& context, Groups group_at) const;
  void attend_packed(const Tile& tile, const Sums& sums, Packed& packed, float* scratch) const;
  void pack_through(const HeadGroup& group, int64_t key, Packed& packed, float* scratch) const;

  void run_in_place(const KernelContext& context, int64_t keys, Groups group_at) const;
  void attend_in_place(const HeadGroup& group, int64_t key, const Sums& sums, float* scratch) const;
  void merge_blocks(const HeadGroup& group, float* block_sums, int64_t blocks) const;

  Sums sums_at(float* place) const;
  void clear(const Sums& sums) const;
  /// How many keys of the block at `key` there are up to the last that a query of the tile sees.
  int64_t visible_keys(const Tile& tile, int64_t key) const;
  void weigh(const Tile& tile, int64_t key, int64_t keys, float* scores, const Sums& sums,
             bool is_first) const;
  /// What the maxima in a group's sums are to be multiplied by, to give scores.
  float unit_of_maxima(const HeadGroup& group) const;
  void finish(const HeadGroup& group, int64_t head, float maximum, float sum, const float* result,
              float* y) const;

  const Microkernels* simd_;
  AttentionSizes sizes_;
  Weighting weighting_;
  /// The scale in two parts: before the cap, and the positive one that the softmax applies.
  float early_scale_;
  float late_scale_;
  bool is_in_place_;
  /// The rows of one task.
  int64_t rows_;
  int64_t score_stride_;
  int64_t result_width_;
  int64_t sums_size_;

  // One thread's scratch, in floats from its start, where the scores are.
  int64_t queries_ = 0;
  int64_t packed_keys_ = 0;
  int64_t packed_values_ = 0;
  int64_t thread_size_ = 0;
  // Places in the step's scratch. There are sums for each thread, or in place, for each task.
  std::size_t threads_ = 0;
  std::size_t sums_ = 0;
  std::size_t packed_ = 0;
};

}  // namespace ferrule::detail::cpu
