// The versions that a written model is stamped with.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "onnx/writer.hpp"

namespace ferrule::detail {

/// By canonical domain. The default one is always there.
using OpsetsByDomain = std::map<std::string, std::int64_t, std::less<>>;

/// Opsets in which all these nodes, and those of their subgraphs, can be restated. If there are none, the
/// error names a node that stands in the way.
OpsetsByDomain choose_opsets(std::span<const Node* const> nodes, const WriteOptions& options);

/// The model's own if its opset has stayed, and otherwise the one that came with the opset.
std::int64_t choose_ir_version(const OpsetsByDomain& opsets, const ModelInfo* info);

}  // namespace ferrule::detail
