// Which nodes OpenVINO takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "providers/openvino/target.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail::openvino {

/// Why the node is not even shown to OpenVINO.
std::optional<std::string> why_withheld(const Node& node);

/// As `RegionProvider::survey` and `RegionProvider::infer`.
std::vector<Support> survey(const Region& region, const Target& target);
std::optional<std::vector<TypeInfo>> infer(const Region& region);

}  // namespace ferrule::detail::openvino
