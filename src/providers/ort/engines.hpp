// Engines that ONNX Runtime's providers compile ahead of time.
#pragma once

#include "providers/ort/target.hpp"
#include "runtime/region_provider.hpp"

namespace ferrule::detail::ort {

/// Whether EPContext nodes with this `source` are the target's.
bool is_source_of(const Target& target, std::string_view source);

/// Nothing if the provider does not turn the region into one engine that holds its weights.
std::optional<Engine> export_engine(const Target& target, const Region& region);

std::unique_ptr<Kernel> load_engine(const Target& target, const Region& region);

}  // namespace ferrule::detail::ort
