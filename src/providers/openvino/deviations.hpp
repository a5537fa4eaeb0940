#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace ferrule::detail::openvino {

/// A reason to decline a node that OpenVINO would accept, and then compute otherwise than the standard says.
std::optional<std::string> known_deviation(const Node& node);

}  // namespace ferrule::detail::openvino
