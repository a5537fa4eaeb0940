#pragma once

#include "ops/pass_context.hpp"

namespace ferrule::detail {

/// Replaces an inferred node by constants if its outputs are known and that spoils no later fast path.
/// Returns whether it did.
bool try_fold(Node& node, const PassContext& context);

/// Removes those of the edges that are constants which nothing reads, so that a chain of computed weights
/// does not stay in memory whole.
void remove_unused_constants(std::span<Edge* const> edges);

}  // namespace ferrule::detail
