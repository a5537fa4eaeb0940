// What a node outside the standard may state, but Ferrule does not compute.
#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// The input or attribute that Ferrule lacks for this node, to follow "is not implemented with". Such a node
/// counts as an unknown operator and not as a faulty one, so a provider that knows it may still take it.
std::optional<std::string> omitted_feature(const Node& node);

}  // namespace ferrule::detail
