// Runs the shape rules on symbols, while a model loads.
#pragma once

#include <span>
#include <string>

#include "ir/graph.hpp"

namespace ferrule::detail {

/// Sets the node's `op`, its `fault` and the types of its outputs, from the types of its inputs. Subgraphs
/// are inferred too. The outputs of an unknown operator keep the types that they were given. Returns the
/// node's FLOPs, or NaN.
double infer_node(Node& node, Graph& graph, const WeightResolver& weights);

/// Infers every node, and returns the sum of their FLOPs.
double infer_shapes(Graph& graph, const WeightResolver& weights);

/// The first fault among the graph's own nodes, or null.
const Error* first_fault(const Graph& graph);

/// `error` with the node and the types of its inputs in front of its message.
Error error_in_node(const Error& error, const Node& node, std::span<const std::string> input_types);

}  // namespace ferrule::detail
