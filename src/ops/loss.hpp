#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.hpp"

namespace ferrule::detail {

enum class LossReduction : std::uint8_t { None, Sum, Mean };

struct LossParams {
  LossReduction reduction;
  /// A sample with this target has no loss and no weight.
  std::optional<std::int64_t> ignored_target;
};

LossParams loss_params(const Node& node);

}  // namespace ferrule::detail
