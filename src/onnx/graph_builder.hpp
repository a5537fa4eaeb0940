#pragma once

#include <memory>

#include "ferrule/model_info.hpp"
#include "ir/custom_table.hpp"
#include "ir/graph.hpp"
#include "ir/weight.hpp"
#include "onnx/model_proto.hpp"

namespace ferrule::detail {

/// The graph that `Model` describes, with functions inlined. Adds its inputs and outputs to `info`. `weights`
/// is asked only for the tensor attributes of nodes other than `Constant`.
std::unique_ptr<Graph> build_graph(const ModelProto& model, const WeightResolver& weights,
                                   const CustomTable& custom, ModelInfo& info);

}  // namespace ferrule::detail
