// Engines in ONNX files, as ONNX Runtime stores them: in com.microsoft::EPContext nodes.
#pragma once

#include "ferrule/options.hpp"
#include "ir/model.hpp"
#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// Places a model as it was read, and replaces each region with a node that holds its engine. False if there
/// is no region or its provider exports none; the model is then of no more use.
bool turn_into_engines(Model& model, const Options& options, const ProviderSet& providers);

}  // namespace ferrule::detail
