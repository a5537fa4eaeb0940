#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace ferrule::detail {

/// Decides which of a caller's buffers the steps may write themselves. The others are filled after the run.
class DirectWrites {
 public:
  explicit DirectWrites(const Program& program);

  /// Whether the shapes of all outputs are known before any is written, so that all buffers can be checked.
  bool are_possible() const { return are_possible_; }

  /// Whether writing this output's buffer during the run spoils no input that is still to be read.
  bool is_safe(std::size_t output, const Tensor& buffer, std::span<const Value* const> inputs) const;

 private:
  bool are_possible_;
  /// For each output, the input that its step updates, if nothing else reads that input's elements.
  std::vector<std::optional<std::size_t>> updated_inputs_;
};

}  // namespace ferrule::detail
