// Providers that compile many nodes at once, such as another runtime.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/provider.hpp"

namespace ferrule::detail {

/// Some nodes of a model as a graph of their own, valid for the length of a call.
///
/// It is standard ONNX, inferred, with its constants inside, and without custom operators. No input has a
/// default. Every output is the result of a node, and they all differ. The graph's own nodes and edges have
/// names that are not empty and not repeated, and are the model's where those are so. Types are known, unless
/// they follow from an operator that is not.
struct Region {
  const Graph& graph;
  const WeightResolver& weights;
};

struct CompiledRegion {
  /// Dynamic, on host values in the order of the region's inputs and outputs. Its outputs keep their elements
  /// alive and never view an input. Several threads may run it at once.
  std::unique_ptr<Kernel> kernel;

  struct Handover {
    /// Such as "onnxruntime".
    std::string provider;
    std::string reason;
  };
  /// By name, the nodes that the provider's runtime passed on to one on the CPU, so that reports can say so.
  std::map<std::string, Handover> handed_over{};
};

/// A region compiled ahead of time: the content of a com.microsoft::EPContext node.
struct Engine {
  /// The attribute `source`, such as "OpenVINOExecutionProvider".
  std::string source;
  /// The attribute `ep_cache_context`, with `embed_mode` 1.
  std::string bytes;
  /// Others, such as `ep_sdk_version` and `hardware_architecture`.
  Attributes attributes{};
  /// The node's inputs and outputs, as positions among the region's. Empty for all of them, in their order.
  std::vector<std::size_t> inputs{};
  std::vector<std::size_t> outputs{};
};

inline bool is_engine(const Node& node) { return node.is("EPContext", kMicrosoftDomain); }

/// Its neighbouring nodes are merged into regions, and each region runs as one step. A node that it accepts
/// comes with its subgraphs. It takes and gives host values, so `memory` stays null.
class RegionProvider : public Provider {
 public:
  /// By node id, the answers for all of a graph's nodes that it could get. Placement asks only this, and
  /// never about an engine. It may ask more than once, and about subgraphs too.
  virtual std::vector<Support> survey(const Region& region) const {
    std::vector<Support> answers(region.graph.node_id_limit());
    for (const Node* node : region.graph.nodes()) answers[node->id] = supports(*node);
    return answers;
  }

  /// The types of the outputs of a region of one node, an operator that Ferrule does not know; nothing if the
  /// provider cannot tell either. Without them, only region providers can read those outputs.
  virtual std::optional<std::vector<TypeInfo>> infer(const Region& /*region*/) const { return std::nullopt; }

  /// The result depends neither on the region nor on the elements of its weights.
  virtual CompiledRegion compile(const Region& region) const = 0;

  /// Nothing if the provider cannot export engines.
  virtual std::optional<Engine> export_engine(const Region& /*region*/) const { return std::nullopt; }
  /// Whether EPContext nodes with this `source` are its own.
  virtual bool loads_engines_of(std::string_view /*source*/) const { return false; }
  /// A kernel like that of `compile`, for a region whose only node is such an EPContext. A stale or foreign
  /// engine is an error that names both versions.
  virtual std::unique_ptr<Kernel> load_engine(const Region& /*region*/) const {
    fail(ErrorCode::Internal, "{} loads no engines", display_name());
  }

  std::unique_ptr<Kernel> create_kernel(KernelSetup& setup) const final {
    fail(ErrorCode::Internal, "{} is in none of the regions of {}", describe(setup.node()), display_name());
  }
};

/// Null for a provider that makes a kernel for each node.
inline const RegionProvider* as_region_provider(const Provider& provider) {
  return dynamic_cast<const RegionProvider*>(&provider);
}

}  // namespace ferrule::detail
