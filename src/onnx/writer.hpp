// Writes graphs as standard ONNX, for files and for the libraries that take whole regions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ferrule/model_info.hpp"
#include "ir/graph.hpp"
#include "ir/weight.hpp"

namespace ferrule::detail {

/// The most that protobuf parses.
inline constexpr std::size_t kMaxModelBytes = std::numeric_limits<std::int32_t>::max();
/// A smaller weight always stays in the model, where other readers' shape inference looks for it.
inline constexpr std::size_t kLargeWeightBytes = 1024;

struct WriteOptions {
  /// For a whole model: the names and types of its inputs and outputs, its opsets and its metadata. Without
  /// it, names and types are those of the edges, and no input has a default.
  const ModelInfo* info = nullptr;
  /// The newest version of the default domain that the reader knows.
  std::int64_t newest_opset = std::numeric_limits<std::int64_t>::max();
  /// If the model would have more bytes than this, its large weights are left out; with 0 they always are.
  std::size_t external_above = std::numeric_limits<std::size_t>::max();
  /// The file that the model names for them.
  std::string external_location = "weights.data";
};

/// A weight that was left out. It is an initializer of the main graph, whichever graphs read it.
struct ExternalWeight {
  std::string name;
  Weight weight;
  /// Where the model says that it is in the external file. Offsets ascend, and are aligned for mapping.
  std::uint64_t offset = 0;
};

struct WrittenModel {
  /// A serialized `ModelProto`.
  std::string bytes;
  /// One name for each input and output, in order. Without `WriteOptions::info` they all differ.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The name of every node, those of subgraphs included. They all differ.
  std::unordered_map<const Node*, std::string> nodes;
  std::vector<ExternalWeight> external;
};

/// Some nodes of one graph, each after its producers. All that they read is a constant, one of `inputs` or an
/// output of one of them.
struct GraphPart {
  std::vector<Node*> nodes;
  std::vector<Edge*> inputs;
  std::vector<Edge*> outputs;
};

/// A model has one opset for each domain: its own or its oldest node's, or else the nearest in which all
/// nodes can be restated. A node that cannot be written, and a model of more than `kMaxModelBytes`, are
/// `Unsupported` errors.
WrittenModel write_model(const Graph& graph, const WeightResolver& weights, const WriteOptions& options = {});
WrittenModel write_model(const GraphPart& part, const WeightResolver& weights,
                         const WriteOptions& options = {});

/// One entry of metadata as the bytes of a model, which adds it to the model that follows them.
std::string write_metadata(const std::string& key, const std::string& value);

/// Why `write_model` would refuse the node, or one in its subgraphs, so that a provider can decline it.
std::optional<std::string> why_unwritable(const Node& node, const WriteOptions& options = {});

}  // namespace ferrule::detail
