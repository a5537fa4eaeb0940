#include "providers/cpu/attention_blocks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/buffer.hpp"
#include "providers/cpu/gemm.hpp"
#include "providers/cpu/simd/attention.hpp"

namespace ferrule::detail::cpu {
namespace {

// A block of scores of this size, with the keys and values under it, fits in the second-level cache.
constexpr int64_t kQueryBlock = 8 * kTileRows;
constexpr int64_t kKeyBlock = 256;
// Up to this many queries do not fill a tile of a matrix product, so packing the keys would not pay.
constexpr int64_t kFewQueries = 4;
constexpr int64_t kLine = kAlignment / sizeof(float);
constexpr float kHidden = -std::numeric_limits<float>::infinity();

}  // namespace

/// Neighbouring queries of one head.
struct BlockAttention::Tile {
  const HeadGroup& group;
  int64_t head;
  int64_t first;
  int64_t rows;
};

/// What `SoftmaxBlock` keeps for each row of a task.
struct BlockAttention::Sums {
  float* results;
  float* weights;
  float* maxima;
};

/// The keys and values whose first `count` a thread holds packed.
struct BlockAttention::Packed {
  const float* k = nullptr;
  const float* v = nullptr;
  int64_t count = 0;
};

BlockAttention::BlockAttention(KernelContext& context, const Microkernels& simd, const AttentionSizes& sizes,
                               const Weighting& weighting)
    : simd_(&simd),
      sizes_(sizes),
      weighting_(weighting),
      early_scale_(weighting.softcap > 0 ? weighting.scale / weighting.softcap
                                         : std::copysign(1.0F, weighting.scale)),
      late_scale_(weighting.softcap > 0 ? weighting.softcap : std::fabs(weighting.scale)),
      is_in_place_(sizes.queries <= kFewQueries && (sizes.k_step == 1 || sizes.depth == 1)),
      rows_(is_in_place_ ? sizes.heads * sizes.queries : kQueryBlock),
      // The extra line keeps the rows of a tile out of one cache set.
      score_stride_(round_up(std::min(sizes.max_keys, kKeyBlock), kLine) + kLine),
      result_width_(round_up(sizes.width, simd.lanes)),
      sums_size_(round_up(checked_mul(rows_, result_width_ + simd.lanes + 1), kLine)) {
  const auto take = [&](int64_t count) {
    return std::exchange(thread_size_, round_up(checked_add(thread_size_, count), kLine));
  };
  const auto threads = static_cast<int64_t>(context.threads().count());
  take(checked_mul(rows_, score_stride_));
  if (is_in_place_) {
    queries_ = take(checked_mul(rows_, sizes.depth));
  } else {
    packed_keys_ = take(packed_size(simd, sizes.depth, sizes.max_keys));
    packed_values_ = take(packed_size(simd, sizes.max_keys, sizes.width));
    packed_ = context.reserve_scratch<Packed>(threads);
  }
  threads_ = context.reserve_scratch<float>(checked_mul(thread_size_, threads));
  const int64_t tasks = checked_mul(sizes.groups, ceil_div(sizes.max_keys, kKeyBlock));
  sums_ = context.reserve_scratch<float>(checked_mul(sums_size_, is_in_place_ ? tasks : threads));
}

void BlockAttention::run(const KernelContext& context, int64_t keys, Groups group_at) const {
  if (sizes_.queries == 0) return;
  is_in_place_ ? run_in_place(context, keys, group_at) : run_packed(context, group_at);
}

void BlockAttention::run_packed(const KernelContext& context, Groups group_at) const {
  auto* packed = context.scratch<Packed>(packed_);
  std::fill_n(packed, context.threads().count(), Packed{});
  const int64_t tiles = ceil_div(sizes_.queries, kQueryBlock);
  context.threads().for_each(sizes_.groups * sizes_.heads * tiles, [&](int64_t task, std::size_t thread) {
    const HeadGroup group = group_at(task / tiles / sizes_.heads);
    const int64_t first = sizes_.queries * (task % tiles) / tiles;
    const Tile tile{group, task / tiles % sizes_.heads, first,
                    sizes_.queries * (task % tiles + 1) / tiles - first};
    const auto index = static_cast<int64_t>(thread);
    const Sums sums = sums_at(context.scratch<float>(sums_) + index * sums_size_);
    attend_packed(tile, sums, packed[thread], context.scratch<float>(threads_) + index * thread_size_);
    for (int64_t row = 0; row < tile.rows; ++row) {
      finish(group, tile.head, sums.maxima[row], simd_->sum(sums.weights + row * simd_->lanes, simd_->lanes),
             sums.results + row * result_width_, group.y.at(tile.head, first + row));
    }
  });
}

void BlockAttention::attend_packed(const Tile& tile, const Sums& sums, Packed& packed, float* scratch) const {
  const HeadGroup& group = tile.group;
  bool is_first = true;
  for (int64_t key = 0; key < group.keys; key += kKeyBlock) {
    const int64_t keys = visible_keys(tile, key);
    if (keys == 0) continue;
    pack_through(group, key, packed, scratch);
    multiply(*simd_,
             {.a = {.data = group.q.at(tile.head, tile.first), .stride = group.q.row_stride},
              .rows = tile.rows,
              .b = {scratch + packed_keys_ + key * sizes_.depth, sizes_.depth, round_up(keys, simd_->lanes)},
              .c = scratch,
              .c_stride = score_stride_});
    weigh(tile, key, keys, scratch, sums, is_first);
    // Each panel holds all values of the block, of which the product may take only the first.
    const float* values = scratch + packed_values_ + packed_size(*simd_, key, sizes_.width);
    const int64_t stored = std::min(kKeyBlock, group.keys - key);
    for (int64_t column = 0; column < result_width_; column += simd_->panel_width) {
      multiply(*simd_,
               {.a = {.data = scratch, .stride = score_stride_},
                .rows = tile.rows,
                .b = {values + column * stored, keys, std::min(simd_->panel_width, result_width_ - column)},
                .c = sums.results + column,
                .c_stride = result_width_,
                .accumulate = !is_first});
    }
    is_first = false;
  }
  if (is_first) clear(sums);
}

// A thread's tasks are mostly neighbours, so it packs each group about once.
void BlockAttention::pack_through(const HeadGroup& group, int64_t key, Packed& packed, float* scratch) const {
  if (packed.k != group.k || packed.v != group.v) packed = {group.k, group.v, 0};
  for (; packed.count <= key; packed.count += kKeyBlock) {
    const int64_t first = packed.count;
    const int64_t keys = std::min(kKeyBlock, group.keys - first);
    pack(*simd_, {group.k + first * sizes_.k_stride, sizes_.depth, keys, sizes_.k_step, sizes_.k_stride},
         scratch + packed_keys_ + first * sizes_.depth);
    pack(*simd_, {group.v + first * sizes_.v_stride, keys, sizes_.width, sizes_.v_stride, 1},
         scratch + packed_values_ + packed_size(*simd_, first, sizes_.width));
  }
}

// Few groups could not keep the threads busy. The blocks are the same for any number of them.
void BlockAttention::run_in_place(const KernelContext& context, int64_t keys, Groups group_at) const {
  const int64_t blocks = ceil_div(keys, kKeyBlock);
  auto* sums = context.scratch<float>(sums_);
  context.threads().for_each(sizes_.groups * blocks, [&](int64_t task, std::size_t thread) {
    attend_in_place(group_at(task / blocks), task % blocks * kKeyBlock, sums_at(sums + task * sums_size_),
                    context.scratch<float>(threads_) + static_cast<int64_t>(thread) * thread_size_);
  });
  context.threads().for_ranges(sizes_.groups, blocks * sums_size_, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group)
      merge_blocks(group_at(group), sums + group * blocks * sums_size_, blocks);
  });
}

void BlockAttention::attend_in_place(const HeadGroup& group, int64_t key, const Sums& sums,
                                     float* scratch) const {
  const int64_t queries = sizes_.queries;
  int64_t keys = 0;
  for (int64_t head = 0; head < (group.mask.head_stride != 0 ? sizes_.heads : 1); ++head)
    keys = std::max(keys, visible_keys({group, head, 0, queries}, key));
  if (keys == 0) return clear(sums);
  for (int64_t row = 0; row < rows_; ++row)
    std::copy_n(group.q.at(row / queries, row % queries), sizes_.depth,
                scratch + queries_ + row * sizes_.depth);
  const auto weigh_heads = [&] {
    for (int64_t head = 0, row = 0; head < sizes_.heads; ++head, row += queries) {
      weigh({group, head, 0, queries}, key, keys, scratch + row * score_stride_,
            {sums.results + row * result_width_, sums.weights + row * simd_->lanes, sums.maxima + row}, true);
    }
  };
  simd_->attend_in_place({.q = scratch + queries_,
                          .rows = rows_,
                          .depth = sizes_.depth,
                          .k = group.k + key * sizes_.k_stride,
                          .k_stride = sizes_.k_stride,
                          .v = group.v + key * sizes_.v_stride,
                          .v_stride = sizes_.v_stride,
                          .keys = keys,
                          .width = sizes_.width,
                          .scores = scratch,
                          .score_stride = score_stride_,
                          .weigh = weigh_heads,
                          .results = sums.results,
                          .result_width = result_width_});
}

void BlockAttention::merge_blocks(const HeadGroup& group, float* block_sums, int64_t blocks) const {
  const auto of_block = [&](int64_t block) { return sums_at(block_sums + block * sums_size_); };
  for (int64_t row = 0; row < rows_; ++row) {
    float maximum = kHidden;
    for (int64_t block = 0; block < blocks; ++block) maximum = std::max(maximum, of_block(block).maxima[row]);
    float* y = group.y.at(row / sizes_.queries, row % sizes_.queries);
    std::fill_n(y, sizes_.width, 0.0F);
    float sum = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      const Sums part = of_block(block);
      const float decay =
          part.maxima[row] == kHidden ? 0 : std::exp((part.maxima[row] - maximum) * unit_of_maxima(group));
      sum += decay * simd_->sum(part.weights + row * simd_->lanes, simd_->lanes);
      const float* result = part.results + row * result_width_;
      for (int64_t i = 0; i < sizes_.width; ++i) y[i] += decay * result[i];
    }
    finish(group, row / sizes_.queries, maximum, sum, y, y);
  }
}

BlockAttention::Sums BlockAttention::sums_at(float* place) const {
  return {place, place + rows_ * result_width_, place + rows_ * (result_width_ + simd_->lanes)};
}

void BlockAttention::clear(const Sums& sums) const {
  std::fill(sums.results, sums.maxima, 0.0F);
  std::fill_n(sums.maxima, rows_, kHidden);
}

int64_t BlockAttention::visible_keys(const Tile& tile, int64_t key) const {
  const HeadGroup& group = tile.group;
  int64_t keys = std::clamp<int64_t>(group.keys - key, 0, kKeyBlock);
  if (weighting_.is_causal) {
    const int64_t place = group.position + tile.first - key;
    keys = std::clamp<int64_t>(place + tile.rows, 0, keys);
    if (weighting_.window && place - keys + 1 >= *weighting_.window) return 0;
  }
  if (group.mask.data == nullptr || sizes_.mask_step == 0) return keys;
  // The last query sees the most under a causal mask, which ends the search in the other rows early.
  int64_t seen = 0;
  for (int64_t row = group.mask.row_stride != 0 ? tile.rows : 1; row-- > 0 && seen < keys;) {
    const float* mask = group.mask.at(tile.head, tile.first + row) + key;
    int64_t end = keys;
    while (end > seen && mask[end - 1] == kHidden) --end;
    seen = end;
  }
  return seen;
}

void BlockAttention::weigh(const Tile& tile, int64_t key, int64_t keys, float* scores, const Sums& sums,
                           bool is_first) const {
  const HeadGroup& group = tile.group;
  for (int64_t row = 0; row < tile.rows; ++row) {
    float* score = scores + row * score_stride_;
    if (early_scale_ != 1) simd_->binary(BinaryOp::Mul, score, 1, &early_scale_, 0, score, keys);
    if (weighting_.softcap > 0) simd_->unary({UnaryOp::Tanh}, score, score, keys);
    if (!weighting_.is_causal) continue;
    const int64_t end = std::max<int64_t>(group.position + tile.first + row + 1 - key, 0);
    std::fill(score + std::min(end, keys), score + keys, kHidden);
    if (weighting_.window)
      std::fill_n(score, std::clamp<int64_t>(end - *weighting_.window, 0, keys), kHidden);
  }
  const bool is_masked = group.mask.data != nullptr;
  simd_->softmax_block(
      {.scores = scores,
       .score_stride = score_stride_,
       .rows = tile.rows,
       .columns = keys,
       .scale = late_scale_,
       .mask = is_masked ? group.mask.at(tile.head, tile.first) + key * sizes_.mask_step : nullptr,
       .mask_stride = group.mask.row_stride,
       .mask_step = sizes_.mask_step,
       .is_first = is_first,
       .maxima = sums.maxima,
       .sums = sums.weights,
       .results = sums.results,
       .result_width = result_width_});
}

// Without a mask, `softmax_block` finds its maxima before it scales.
float BlockAttention::unit_of_maxima(const HeadGroup& group) const {
  return group.mask.data != nullptr ? 1 : late_scale_;
}

void BlockAttention::finish(const HeadGroup& group, int64_t head, float maximum, float sum,
                            const float* result, float* y) const {
  const bool is_zero =
      (sum == 0 && weighting_.zero_blind_rows) || (std::isnan(sum) && weighting_.zero_nan_rows);
  if (is_zero) return std::fill(y, y + sizes_.width, 0.0F);
  if (group.sinks != nullptr) sum += std::exp(group.sinks[head] - maximum * unit_of_maxima(group));
  const float factor = 1 / sum;
  simd_->binary(BinaryOp::Mul, result, 1, &factor, 0, y, sizes_.width);
}

}  // namespace ferrule::detail::cpu
