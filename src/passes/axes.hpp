// What several fusions ask about constants and axes.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/reduce.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::detail {

/// Whether a constant has one value, or one for each entry of the last axis of `tensor`, and does not widen
/// it.
bool is_per_channel(const Edge& constant, const TypeInfo& tensor);

/// Such a constant as a vector of `channels`.
Edge* channel_vector(Match& match, Edge* constant, std::int64_t channels);

/// Whether two shapes are known and probably equal. Open sizes may still turn out to broadcast.
bool likely_same(const std::optional<Dims>& a, const std::optional<Dims>& b);

/// What a Reduce node does, if its input's rank and its axes are known.
std::optional<ReduceParams> known_reduction(const Match& match, const Node& node);

}  // namespace ferrule::detail
