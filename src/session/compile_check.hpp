// Whether a compiled model gives what its source does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferrule/options.hpp"
#include "ir/graph.hpp"
#include "runtime/provider.hpp"

namespace ferrule::detail {

/// How closely the outputs of one model must agree on one target.
class OutputCheck {
 public:
  /// `graph` is the source's, inferred.
  OutputCheck(const Graph& graph, const Provider& target, const Options& options);

  /// The first difference that is too large. Both hold all of the model's outputs, in order.
  std::optional<std::string> find_difference(const NamedValues& source, const NamedValues& compiled) const;

 private:
  std::optional<std::string> compare(const Value& source, const Value& compiled, bool is_random) const;
  std::optional<std::string> compare_elements(const Tensor& source, const Tensor& compiled) const;

  std::vector<bool> is_random_;
  double tolerance_;
};

}  // namespace ferrule::detail
