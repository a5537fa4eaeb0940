#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace ferrule::detail::ort {

/// Finds out whether ONNX Runtime takes a node, by giving its CPU a model of that node alone. A device could
/// answer only by compiling, so it is offered every node that ONNX Runtime knows.
class SupportProbe {
 public:
  explicit SupportProbe(bool is_for_cpu) : is_for_cpu_(is_for_cpu) {}

  /// For the node and those of its subgraphs, in a model of at most this opset.
  std::optional<std::string> why_declined(const Node& node, std::int64_t opset) const;

 private:
  std::optional<std::string> try_alone(const Node& node, std::int64_t opset) const;

  bool is_for_cpu_;
  mutable std::mutex mutex_;
  /// By operator and types. A model has few kinds of node.
  mutable std::multimap<std::string, Attributes> accepted_;
};

}  // namespace ferrule::detail::ort
