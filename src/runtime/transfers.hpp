#pragma once

#include <memory>

#include "runtime/provider_set.hpp"

namespace ferrule::detail {

/// Gives every edge of a placed graph the device whose memory holds it, and adds a Transfer wherever a node
/// reads from another. A value reaches each device once, by way of the host, and a weight gets an edge on
/// each device that reads it. The graph's inputs and outputs, and what a shape rule reads, are on the host.
void insert_transfers(Graph& graph, const ProviderSet& providers);

std::unique_ptr<Kernel> make_transfer_kernel(const Node& node, std::shared_ptr<Device> device);

}  // namespace ferrule::detail
