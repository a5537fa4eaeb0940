// GroupQueryAttention appends the keys and values of new tokens to a cache [batch, key heads, capacity, head
// size], and attends to that. The present cache is as long as the past one, or as `total_sequence_length` if
// that is more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/arithmetic.hpp"
#include "ir/graph.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

struct GroupQueryParams {
  enum Input : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastIndices,
    kTotalLength,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryCounts,
  };
  enum Output : std::uint8_t { kResult, kPresentKey, kPresentValue, kScores };

  std::int64_t query_heads;
  std::int64_t key_heads;
  /// The query input holds the keys and the values too, behind the queries of each token.
  bool is_packed;
  /// 0 stands for 1 / sqrt(the size of a head).
  float scale;
  float softcap;
  bool is_causal;
  /// How many keys a query sees, its own included.
  std::optional<std::int64_t> window;
  bool rotates;
  bool is_interleaved;
  /// Without sinks, the softmax has a further key whose score and value are zero.
  bool is_smooth;

  /// The heads in one token of the query input.
  std::int64_t heads_in_query() const {
    return checked_add(query_heads, checked_mul(key_heads, is_packed ? 2 : 0));
  }
};

GroupQueryParams group_query_params(const Node& node);

}  // namespace ferrule::detail
