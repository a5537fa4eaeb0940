#pragma once

#include "ir/graph.hpp"
#include "ir/operator.hpp"

namespace ferrule::detail {

/// Transfer(x) is x on the device of its output edge. One of the two edges is on the host.
inline bool is_transfer(const Node& node) { return node.is("Transfer", kFerruleDomain); }

inline bool is_download(const Node& node) {
  return is_transfer(node) && node.outputs[0]->device != node.device;
}

/// An upload of one of the graph's inputs.
inline bool is_input_transfer(const Node& node) { return is_transfer(node) && node.inputs[0]->is_input; }
/// A download that only the graph's caller reads.
inline bool is_output_transfer(const Node& node) {
  return is_transfer(node) && node.outputs[0]->uses.empty();
}

void add_transfer_operator(OperatorTable& table);

}  // namespace ferrule::detail
