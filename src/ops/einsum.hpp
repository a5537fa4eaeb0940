#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/operator.hpp"

namespace ferrule::detail {

/// An equation with one character for each label, and with its output spelled out.
struct EinsumEquation {
  /// Stands for the whole ellipsis.
  static constexpr char kEllipsis = '.';

  std::vector<std::string> inputs;
  std::string output;
};

/// One that is malformed is an `InvalidModel` error.
EinsumEquation parse_einsum(std::string_view text);

/// Einsum as diagonals, sums and matrix products.
void expand_einsum(Expansion& e);

}  // namespace ferrule::detail
