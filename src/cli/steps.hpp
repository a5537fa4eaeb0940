// What several commands say about a session's steps and providers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ferrule/session.hpp"
#include "terminal.hpp"

namespace ferrule::cli {

/// A copy between the host and a device.
bool is_transfer(const StepInfo& step);
/// Nodes that one provider runs as a whole.
bool is_region(const StepInfo& step);

/// Node to provider. It can differ from a region's own: ONNX Runtime runs on its CPU what a device leaves.
using Credits = std::map<std::string, std::string>;
Credits credits_of(const Session& session);
/// The nodes of a region that its provider leaves to another, as in "2 nodes on onnxruntime"; empty for none.
std::string describe_leftovers(const StepInfo& step, const Credits& credits);

/// Such as "cpu:0 -> cuda:0".
std::string route_of(const StepInfo& transfer);
/// The transfer with this index: its `step`, `value`, `type`, `from` and `to`.
Json transfer_to_json(const StepInfo& transfer, std::size_t index);

/// The providers that do the work of a run, the busiest first: "cpu", or "cuda (170 nodes) and cpu (1 node)".
std::string describe_providers(const Session& session);
/// Such as "cpu: avx512".
std::string describe_hardware(const Session& session);
/// Those that were lost, as in "tensorrt and cuda"; empty for none.
std::string describe_losses(const Session& session);
/// "in use", or why not.
std::string describe_cuda_graph(const Session& session);

/// The session's `provider`, `hardware`, `nodes_by_provider`, `fallback_events` and `cuda_graph`.
Json providers_to_json(const Session& session);

}  // namespace ferrule::cli
