// Builds a region for a device, and keeps account of the nodes that ONNX Runtime runs on its CPU instead.
#pragma once

#include "providers/ort/session.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail::ort {

/// Nodes that may have gone to the CPU are `handed_over`. It is an error if the device takes none, and with
/// `build.refuse_cpu` if it leaves any but those that only compute shapes.
CompiledRegion build_for_device(const Target& target, const Region& region, const WrittenModel& model,
                                Build build);

}  // namespace ferrule::detail::ort
