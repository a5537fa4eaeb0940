// Compiled models as the content of EPContext nodes.
#pragma once

#include <memory>
#include <string_view>

#include "providers/openvino/target.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail::openvino {

inline constexpr std::string_view kEngineSource = "OpenVINOExecutionProvider";

Engine export_engine(ov::CompiledModel model, const Target& target);

/// It is an error if the engine is damaged, or of another build of OpenVINO or another kind of device.
std::unique_ptr<Kernel> load_engine(const Graph& region, const Target& target);

}  // namespace ferrule::detail::openvino
