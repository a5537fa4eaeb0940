#pragma once

#include <memory>

#include "ferrule/model_info.hpp"
#include "ir/graph.hpp"
#include "ir/weight.hpp"

namespace ferrule::detail {

/// A model as it was read.
///
/// The graph's inputs are `info.inputs` followed by `info.overridable_inputs`, and its outputs are
/// `info.outputs`. Of the edges, only constants and inputs have a type; the inputs of the main graph have
/// no dims until a session declares them.
struct Model {
  ModelInfo info;
  std::unique_ptr<Graph> graph;
  std::unique_ptr<WeightResolver> weights;
  /// The file's first field is an entry of its metadata. No protobuf library writes that order.
  bool starts_with_metadata = false;
};

}  // namespace ferrule::detail
